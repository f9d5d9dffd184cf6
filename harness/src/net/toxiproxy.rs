//! Has a real Toxiproxy server apply the rules on the workers' links.
//!
//! Clients follow announced addresses, so it sits behind our proxy, with one proxy of its own for
//! each worker and node. `toxiproxy_rust` blocks, may not run inside Tokio, and ignores the HTTP
//! status. So it gets a thread of its own, and everything that it writes is read back.
//!
//! Toxics are created idle and then only updated. Removing one takes Toxiproxy five seconds for
//! each chunk that it holds for a closed connection, and blocks its whole API meanwhile.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{LazyLock, mpsc};
use std::time::Duration;

use anyhow::{Context, Error, Result, anyhow, ensure};
use parking_lot::Mutex;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::sync::oneshot;
use tokio::time::timeout;
use toxiproxy_rust::client::Client;
use toxiproxy_rust::proxy::{Proxy, ProxyPack};

use super::proxy::Port;
use super::{Effect, Endpoint, Rules, Service};
use crate::process::Owner;

/// Toxiproxy's `timeout` toxic drops bytes. A long latency holds them, and delivers them late.
const HOLD: Duration = Duration::from_secs(7 * 24 * 60 * 60);
const STREAMS: [&str; 2] = ["upstream", "downstream"];
const ROUTE_TIMEOUT: Duration = Duration::from_secs(10);
const PREFIX: &str = "lockstorm_";

static HTTP: LazyLock<reqwest::blocking::Client> = LazyLock::new(Default::default);

type Job = Box<dyn FnOnce(&Client) + Send>;
/// The latency and jitter in milliseconds, for each of the streams.
type Toxics = [(u32, u32); 2];

#[derive(Clone)]
pub struct Toxiproxy {
    address: SocketAddr,
    owner: Owner,
    jobs: mpsc::Sender<Job>,
    version: String,
}

impl Toxiproxy {
    pub fn version(&self) -> &str {
        &self.version
    }

    pub async fn connect(address: SocketAddr, owner: Owner) -> Result<Self> {
        let (jobs, queue) = mpsc::channel::<Job>();
        std::thread::spawn(move || {
            let client = Client::new(address);
            queue.into_iter().for_each(|job| _ = catch_unwind(AssertUnwindSafe(|| job(&client))));
        });
        let mut toxiproxy = Self { address, owner, jobs, version: String::new() };
        let greeting = toxiproxy.call(|client| {
            // It is slow to build, and must not hold up a fault.
            LazyLock::force(&HTTP);
            // Any web server answers `version`, so this comes first.
            client.all().and_then(|_| client.version()).map_err(Error::msg)
        });
        let reply = greeting.await.context("start toxiproxy-server, or correct --toxiproxy")?;
        let json: serde_json::Value = serde_json::from_str(&reply).unwrap_or_default();
        toxiproxy.version = json["version"].as_str().unwrap_or(reply.trim()).to_owned();
        Ok(toxiproxy)
    }

    /// The proxies that Lockstorm made, for those owners that `chosen` accepts.
    pub async fn list(&self, chosen: impl Fn(&Owner) -> bool) -> Result<Vec<String>> {
        let all = self.call(|client| Ok(client.all().map_err(Error::msg)?.into_keys().collect()));
        let mut names: Vec<String> = all.await?;
        let owner = |name: &str| name.strip_prefix(PREFIX)?.split_once('_')?.0.parse().ok();
        names.retain(|name| owner(name).is_some_and(|owner| chosen(&owner)));
        Ok(names)
    }

    /// Removes what [`Self::list`] lists.
    pub async fn remove(&self, chosen: impl Fn(&Owner) -> bool) -> Result<()> {
        let (names, address) = (self.list(chosen).await?, self.address);
        self.call(move |client| {
            let all = || client.all().map_err(Error::msg);
            for proxy in all()?.values().filter(|proxy| names.contains(&proxy.proxy_pack.name)) {
                // A proxy that is deleted with a toxic in force keeps its connections open.
                _ = set_toxics(address, proxy, Toxics::default());
                proxy.delete().map_err(Error::msg)?;
            }
            let kept = all()?.into_keys().find(|name| names.contains(name));
            kept.map_or(Ok(()), |name| Err(anyhow!("it did not delete the proxy {name}")))
        })
        .await
    }

    fn name(&self, worker: usize, node: usize) -> String {
        format!("{PREFIX}{}_{}_{}", self.owner, worker + 1, node + 1)
    }

    /// A Toxiproxy in a container answers on its published API port, although its proxies and
    /// the servers cannot reach each other.
    async fn check_route(&self, listener: SocketAddr) -> Result<()> {
        let ping = async {
            let mut stream = TcpStream::connect(listener).await?;
            stream.write_all(b"PING\r\n").await?;
            stream.read_u8().await
        };
        let reply = timeout(ROUTE_TIMEOUT, ping).await.unwrap_or_else(|late| Err(late.into()));
        reply.map(drop).with_context(|| {
            format!(
                "Toxiproxy at {} answers, but no server can be reached through its proxy on \
                 {listener}. If it runs in a container, start that with --network host",
                self.address
            )
        })
    }

    async fn call<T: Send + 'static>(
        &self,
        job: impl FnOnce(&Client) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (reply, result) = oneshot::channel();
        _ = self.jobs.send(Box::new(move |client| _ = reply.send(job(client))));
        let result = result.await.unwrap_or_else(|_| Err(anyhow!("it stopped answering")));
        result.with_context(|| format!("Toxiproxy at {} failed", self.address))
    }
}

/// One run's proxies, by worker and node.
pub(super) struct Routes {
    toxiproxy: Toxiproxy,
    listeners: BTreeMap<(usize, usize), SocketAddr>,
    in_force: Mutex<Rules>,
}

impl Routes {
    pub(super) async fn open(
        toxiproxy: &Toxiproxy,
        workers: usize,
        ports: impl Iterator<Item = Port>,
    ) -> Result<Self> {
        let mut listeners = BTreeMap::new();
        for Port { node, upstream, .. } in ports {
            for worker in 0..workers {
                let pack = ProxyPack::new(
                    toxiproxy.name(worker, node),
                    "127.0.0.1:0".into(),
                    upstream.to_string(),
                );
                let created = toxiproxy.call(move |client| {
                    let name = pack.name.clone();
                    client.populate(vec![pack]).map_err(Error::msg)?;
                    let found = client.find_proxy(&name).map_err(Error::msg);
                    let proxy = found.context("it did not create a proxy")?;
                    for stream in STREAMS {
                        proxy.with_latency(stream.to_owned(), 0, 0, 1.0);
                    }
                    Ok(proxy.proxy_pack.listen.parse()?)
                });
                let listener = created.await?;
                toxiproxy.check_route(listener).await?;
                listeners.insert((worker, node), listener);
            }
        }
        Ok(Self { toxiproxy: toxiproxy.clone(), listeners, in_force: Mutex::default() })
    }

    pub(super) fn listener(&self, caller: Endpoint, node: usize) -> Option<SocketAddr> {
        let Endpoint::Worker(worker) = caller else { return None };
        self.listeners.get(&(worker, node)).copied()
    }

    pub(super) async fn impose(&self, rules: &Rules) -> Result<()> {
        let before = std::mem::replace(&mut *self.in_force.lock(), rules.clone());
        for &(worker, node) in self.listeners.keys() {
            let wanted = toxics(rules, worker, node);
            if wanted != toxics(&before, worker, node) {
                let (name, address) = (self.toxiproxy.name(worker, node), self.toxiproxy.address);
                let replace = move |client: &Client| {
                    set_toxics(address, &client.find_proxy(&name).map_err(Error::msg)?, wanted)
                };
                self.toxiproxy.call(replace).await?;
            }
        }
        Ok(())
    }
}

fn toxics(rules: &Rules, worker: usize, node: usize) -> Toxics {
    let (worker, node) = (Endpoint::Worker(worker), Endpoint::Node(node));
    [(worker, node), (node, worker)].map(|link| {
        let (mean, jitter) = match rules.on(link, Service::Data) {
            None => Default::default(),
            Some(Effect::Cut | Effect::Stall) => (HOLD, Duration::ZERO),
            Some(Effect::Delay { mean, jitter }) => (mean, jitter),
        };
        (mean.as_millis() as u32, jitter.as_millis() as u32)
    })
}

/// `toxiproxy_rust` cannot update a toxic, so that one request is made here.
fn set_toxics(address: SocketAddr, proxy: &Proxy, wanted: Toxics) -> Result<()> {
    for (stream, wanted @ (latency, jitter)) in STREAMS.into_iter().zip(wanted) {
        let (toxic, found) = read_toxic(proxy, stream)?;
        if found != wanted {
            let url = format!("http://{address}/proxies/{}/toxics/{toxic}", proxy.proxy_pack.name);
            let body = serde_json::json!({"attributes": {"latency": latency, "jitter": jitter}});
            HTTP.post(url).body(body.to_string()).send()?.error_for_status()?;
            let (_, found) = read_toxic(proxy, stream)?;
            ensure!(found == wanted, "its toxic {toxic} has {found:?} in place of {wanted:?}");
        }
    }
    Ok(())
}

/// Returns the toxic's name, with its latency and jitter.
fn read_toxic(proxy: &Proxy, stream: &str) -> Result<(String, (u32, u32))> {
    let mut toxics = proxy.toxics().map_err(Error::msg)?.into_iter();
    let toxic = toxics.find(|toxic| toxic.stream == stream).context("it lacks a toxic")?;
    let [latency, jitter] =
        ["latency", "jitter"].map(|name| toxic.attributes.get(name).copied().unwrap_or(0));
    Ok((toxic.name, (latency, jitter)))
}
