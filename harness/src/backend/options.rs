//! The flags that say where Redis runs.

use std::net::{Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};

use clap::builder::PossibleValue;
use clap::{Args, ValueEnum};
use url::{Host, Url};

#[derive(Args)]
pub struct BackendOptions {
    /// Where Redis runs
    #[arg(long, default_value = "auto", ignore_case = true, env = "LOCKSTORM_BACKEND")]
    pub backend: BackendChoice,
    /// A Redis or Valkey image for Docker [default: one made of the local server, else redis:8]
    #[arg(long, value_name = "NAME")]
    pub image: Option<String>,
    #[command(flatten)]
    pub redis_bin: ServerOption,
    #[command(flatten)]
    pub toxiproxy: ToxiproxyOption,
}

#[derive(Args)]
pub struct ServerOption {
    /// The server to run [default: redis-server or valkey-server on the PATH, then the cache]
    #[arg(id = "redis_bin", long = "redis-bin", value_name = "PATH", env = "LOCKSTORM_REDIS_BIN")]
    pub path: Option<PathBuf>,
}

#[derive(Args, Default)]
pub struct ToxiproxyOption {
    /// A Toxiproxy on this machine, to apply latency and partitions on the clients' links
    #[arg(long = "toxiproxy", value_name = "URL", value_parser = loopback_url)]
    pub address: Option<SocketAddr>,
}

#[derive(Clone, Copy, Eq, PartialEq, ValueEnum)]
pub enum BackendChoice {
    /// Docker if its containers work here, else local processes
    Auto,
    /// Local processes
    Local,
    /// Containers on a private network
    Docker,
}

impl BackendOptions {
    /// Returns the flags that were given.
    pub fn flags(&self) -> Vec<String> {
        let backend =
            self.backend.to_possible_value().filter(|_| self.backend != BackendChoice::Auto);
        let flags = [
            flag("--backend", backend.as_ref().map(PossibleValue::get_name)),
            flag("--image", self.image.as_ref()),
            flag("--redis-bin", self.redis_bin.path.as_deref().map(Path::display)),
            self.toxiproxy.flags(),
        ];
        flags.concat()
    }
}

impl ToxiproxyOption {
    pub fn flags(&self) -> Vec<String> {
        flag("--toxiproxy", self.address.map(|address| format!("http://{address}")))
    }
}

fn flag(name: &str, value: Option<impl ToString>) -> Vec<String> {
    value.map_or_else(Vec::new, |value| vec![name.to_owned(), value.to_string()])
}

/// The servers have no password, so the proxy in front of them has to be on this machine.
fn loopback_url(text: &str) -> Result<SocketAddr, &'static str> {
    let advice = "write the address of a Toxiproxy on this machine, such as http://127.0.0.1:8474";
    let text = if text.contains("://") { text.to_owned() } else { format!("http://{text}") };
    let url = Url::parse(&text)
        .ok()
        .filter(|url| url.scheme() == "http" && url.path() == "/")
        .ok_or(advice)?;
    let ip = match url.host() {
        Some(Host::Domain("localhost")) => Ipv4Addr::LOCALHOST.into(),
        Some(Host::Ipv4(ip)) if ip.is_loopback() => ip.into(),
        Some(Host::Ipv6(ip)) if ip.is_loopback() => ip.into(),
        _ => return Err(advice),
    };
    Ok(SocketAddr::new(ip, url.port().unwrap_or(8474)))
}
