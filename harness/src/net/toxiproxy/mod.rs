//! Has a real Toxiproxy server apply the rules on the workers' links.
//!
//! Clients follow announced addresses, so it sits behind our proxy, with one proxy of its own for
//! each worker and node.
//!
//! Toxics are created idle and then only updated. Removing one takes Toxiproxy five seconds for
//! each chunk that it holds for a closed connection, and blocks its whole API meanwhile.

mod api;

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use api::Api;
use hyper::Method;
use parking_lot::Mutex;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::timeout;

use super::proxy::Port;
use super::{Effect, Endpoint, Rules, Service};
use crate::process::Owner;

/// Toxiproxy's `timeout` toxic drops bytes. A long latency holds them, and delivers them late.
const HOLD: Duration = Duration::from_secs(7 * 24 * 60 * 60);
const STREAMS: [&str; 2] = ["upstream", "downstream"];
const ROUTE_TIMEOUT: Duration = Duration::from_secs(10);
const PREFIX: &str = "lockstorm_";

/// One for each of the streams.
type Toxics = [Latency; 2];

/// A toxic's attributes, in milliseconds.
#[derive(Clone, Copy, Debug, Default, Deserialize, Eq, PartialEq, Serialize)]
struct Latency {
    latency: u32,
    jitter: u32,
}

#[derive(Deserialize)]
struct Toxic {
    attributes: Latency,
}

#[derive(Deserialize)]
struct Proxy {
    listen: SocketAddr,
}

#[derive(Clone)]
pub struct Toxiproxy {
    api: Api,
    owner: Owner,
    version: String,
}

impl Toxiproxy {
    pub fn version(&self) -> &str {
        &self.version
    }

    pub async fn connect(address: SocketAddr, owner: Owner) -> Result<Self> {
        let mut toxiproxy = Self { api: Api::at(address), owner, version: String::new() };
        let greeting = async {
            // Any web server may answer `/version`, so this comes first.
            toxiproxy.list(|_| false).await?;
            toxiproxy.api.send(Method::GET, "/version", String::new()).await
        };
        let reply = greeting.await.context("start toxiproxy-server, or correct --toxiproxy")?;
        let json: Value = serde_json::from_str(&reply).unwrap_or_default();
        toxiproxy.version = json["version"].as_str().unwrap_or(reply.trim()).to_owned();
        Ok(toxiproxy)
    }

    /// The proxies that Lockstorm made, for those owners that `chosen` accepts.
    pub async fn list(&self, chosen: impl Fn(&Owner) -> bool) -> Result<Vec<String>> {
        let all: BTreeMap<String, IgnoredAny> = self.api.get("/proxies").await?;
        let owner = |name: &str| name.strip_prefix(PREFIX)?.split_once('_')?.0.parse().ok();
        Ok(all.into_keys().filter(|name| owner(name).is_some_and(|it| chosen(&it))).collect())
    }

    /// Removes what [`Self::list`] lists.
    pub async fn remove(&self, chosen: impl Fn(&Owner) -> bool) -> Result<()> {
        for name in self.list(chosen).await? {
            // A proxy that is deleted with a toxic in force keeps its connections open.
            _ = self.set_toxics(&name, Toxics::default()).await;
            let path = format!("/proxies/{name}");
            if let Err(error) = self.api.send(Method::DELETE, &path, String::new()).await {
                // Another cleanup may have been faster.
                ensure!(!self.list(|_| true).await?.contains(&name), error);
            }
        }
        Ok(())
    }

    /// Makes a proxy with an idle toxic on each stream, and returns where it listens.
    async fn create(&self, name: &str, upstream: SocketAddr) -> Result<SocketAddr> {
        let proxy = json!({"name": name, "listen": "127.0.0.1:0", "upstream": upstream});
        let Proxy { listen } = self.api.post("/proxies", proxy).await?;
        for stream in STREAMS {
            let toxic = json!({"name": stream, "type": "latency", "stream": stream});
            self.api.post::<Toxic>(&format!("/proxies/{name}/toxics"), toxic).await?;
        }
        Ok(listen)
    }

    async fn set_toxics(&self, proxy: &str, wanted: Toxics) -> Result<()> {
        for (stream, wanted) in STREAMS.into_iter().zip(wanted) {
            let path = format!("/proxies/{proxy}/toxics/{stream}");
            if self.api.get::<Toxic>(&path).await?.attributes != wanted {
                let set: Toxic = self.api.post(&path, json!({"attributes": wanted})).await?;
                let found = set.attributes;
                ensure!(found == wanted, "Toxiproxy has {found:?} at {path}, and not {wanted:?}");
            }
        }
        Ok(())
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
                self.api.address
            )
        })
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
                let listener = toxiproxy.create(&toxiproxy.name(worker, node), upstream).await?;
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
                self.toxiproxy.set_toxics(&self.toxiproxy.name(worker, node), wanted).await?;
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
        Latency { latency: mean.as_millis() as u32, jitter: jitter.as_millis() as u32 }
    })
}
