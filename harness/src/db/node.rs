//! The harness's own connection to a node. It bypasses the proxy, so no fault hides a node.

use std::collections::HashSet;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use parking_lot::Mutex;
use redis::aio::MultiplexedConnection;
use redis::{AsyncConnectionConfig, Cmd, FromRedisValue, InfoDict, RedisResult};

use crate::backend::Placement;
use crate::net::{Network, Service};

const RESPONSE_TIMEOUT: Duration = Duration::from_secs(10);
/// A dead container's address is silent, and a longer wait would outlast its restart.
const DIAL_LIMIT: Duration = Duration::from_secs(2);

/// Where a node listens, and where its proxy does. It announces the proxy's ports as its own.
#[derive(Clone, Copy)]
pub(super) struct Address {
    pub(super) real: SocketAddr,
    pub(super) announced: SocketAddr,
    pub(super) real_bus: u16,
    pub(super) announced_bus: u16,
}

pub struct Node {
    pub name: String,
    pub(super) address: Address,
    client: redis::Client,
    connection: Mutex<Option<MultiplexedConnection>>,
}

/// A data node's own account of its place in replication.
pub(super) struct Replication {
    pub(super) is_primary: bool,
    /// The primary's address, if the link to it is up.
    pub(super) follows: Option<SocketAddr>,
    pub(super) offset: u64,
}

impl Address {
    pub(super) async fn behind_proxy(
        place: Placement,
        node: usize,
        network: &Arc<Network>,
    ) -> Result<Self> {
        let [real, bus] = place.ports.map(|port| SocketAddr::from((place.ip, port)));
        let port = network.front(place.front, node, Service::Data, real).await?;
        let announced_bus = network.front(place.front, node, Service::Bus, bus).await?;
        Ok(Self {
            real,
            announced: (place.front, port).into(),
            real_bus: bus.port(),
            announced_bus,
        })
    }

    /// The announced address, as commands take it.
    pub(super) fn words(&self) -> String {
        format!("{} {}", self.announced.ip(), self.announced.port())
    }
}

impl Node {
    pub(super) fn at(name: String, address: Address) -> Result<Self> {
        let client = redis::Client::open((address.real.ip().to_string(), address.real.port()))?;
        Ok(Self { name, address, client, connection: Mutex::default() })
    }

    pub(super) fn disconnect(&self) {
        *self.connection.lock() = None;
    }

    /// One field of `INFO`.
    pub async fn info<T: FromRedisValue>(&self, section: &str, field: &str) -> Result<T> {
        let info: InfoDict = self.ask(&format!("INFO {section}")).await?;
        info.get(field).with_context(|| format!("{} does not report {field}", self.name))
    }

    /// Sends a command whose words are separated by spaces.
    pub async fn ask<T: FromRedisValue>(&self, command: &str) -> Result<T> {
        let reply = self.send(Cmd::new().arg(Vec::from_iter(command.split(' ')))).await;
        reply.with_context(|| format!("{} failed `{command}`", self.name))
    }

    /// A connection that fails is not used again: Sentinel closes them all whenever it changes a
    /// node's role.
    pub(super) async fn send<T: FromRedisValue>(&self, command: &Cmd) -> RedisResult<T> {
        let exchange = async {
            let current = self.connection.lock().clone();
            let mut connection = match current {
                Some(connection) => connection,
                None => {
                    let config = AsyncConnectionConfig::new()
                        .set_connection_timeout(Some(DIAL_LIMIT))
                        .set_response_timeout(Some(RESPONSE_TIMEOUT));
                    self.client.get_multiplexed_async_connection_with_config(&config).await?
                }
            };
            *self.connection.lock() = Some(connection.clone());
            command.query_async(&mut connection).await
        };
        exchange.await.inspect_err(|_| self.disconnect())
    }

    pub(super) async fn keys_matching(&self, patterns: &[String]) -> Result<HashSet<String>> {
        let mut keys = HashSet::new();
        for pattern in patterns {
            keys.extend(self.send::<Vec<String>>(redis::cmd("KEYS").arg(pattern)).await?);
        }
        Ok(keys)
    }

    pub(super) async fn replication(&self) -> Result<Replication> {
        let info: InfoDict = self.ask("INFO replication").await?;
        let field = |name: &str| info.get::<String>(name).unwrap_or_default();
        Ok(Replication {
            is_primary: field("role") == "master",
            follows: format!("{}:{}", field("master_host"), field("master_port"))
                .parse()
                .ok()
                .filter(|_| field("master_link_status") == "up"),
            offset: info.get("master_repl_offset").unwrap_or(0),
        })
    }
}
