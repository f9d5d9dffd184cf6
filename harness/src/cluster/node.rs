//! The harness's own connection to a node. It bypasses the proxy, so no fault hides a node.

use std::net::Ipv4Addr;
use std::time::Duration;

use anyhow::{Context, Result};
use parking_lot::Mutex;
use redis::aio::MultiplexedConnection;
use redis::{AsyncConnectionConfig, FromRedisValue, InfoDict};

use super::addresses::Address;

const PATIENCE: Duration = Duration::from_secs(10);

pub(super) struct Node {
    pub(super) name: String,
    pub(super) ip: Ipv4Addr,
    /// The proxy's ports.
    pub(super) announced_port: u16,
    pub(super) announced_bus_port: u16,
    client: redis::Client,
    connection: Mutex<Option<MultiplexedConnection>>,
}

/// A data node's own account of its place in replication.
pub(super) struct Replication {
    pub(super) is_primary: bool,
    /// The primary's address, if the link to it is up.
    pub(super) follows: Option<Ipv4Addr>,
    pub(super) offset: u64,
}

impl Node {
    pub(super) fn at(name: String, address: &Address) -> Result<Self> {
        Ok(Self {
            name,
            ip: address.ip,
            announced_port: address.client.proxy,
            announced_bus_port: address.bus.proxy,
            client: redis::Client::open((address.ip.to_string(), address.client.real))?,
            connection: Mutex::default(),
        })
    }

    /// Sends a command whose words are separated by spaces. A connection that fails is not used
    /// again: Sentinel closes them all whenever it changes a node's role.
    pub(super) async fn ask<T: FromRedisValue>(&self, command: &str) -> Result<T> {
        let exchange = async {
            let current = self.connection.lock().clone();
            let mut connection = match current {
                Some(connection) => connection,
                None => {
                    let config = AsyncConnectionConfig::new()
                        .set_connection_timeout(Some(PATIENCE))
                        .set_response_timeout(Some(PATIENCE));
                    self.client.get_multiplexed_async_connection_with_config(&config).await?
                }
            };
            *self.connection.lock() = Some(connection.clone());
            redis::Cmd::new()
                .arg(Vec::from_iter(command.split(' ')))
                .query_async(&mut connection)
                .await
        };
        let reply = exchange.await.inspect_err(|_| *self.connection.lock() = None);
        reply.with_context(|| format!("{} failed `{command}`", self.name))
    }

    pub(super) async fn replication(&self) -> Result<Replication> {
        let info: InfoDict = self.ask("INFO replication").await?;
        let field = |name: &str| info.get::<String>(name).unwrap_or_default();
        Ok(Replication {
            is_primary: field("role") == "master",
            follows: field("master_host")
                .parse()
                .ok()
                .filter(|_| field("master_link_status") == "up"),
            offset: info.get("master_repl_offset").unwrap_or(0),
        })
    }
}
