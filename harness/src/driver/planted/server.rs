//! Sends a command to the primary of a key, once.

use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use anyhow::{Context, Result};
use parking_lot::Mutex;
use redis::aio::{MultiplexedConnection, PubSub};
use redis::{AsyncConnectionConfig, Client, Cmd, FromRedisValue, RedisResult};

pub(super) struct Server {
    /// The server, some members of its Cluster, or its Sentinels.
    entry_points: Vec<String>,
    master_name: Option<String>,
    timeout: Duration,
    lookups: AtomicUsize,
    /// The URL of each key's primary.
    primaries: Mutex<HashMap<String, String>>,
    connections: Mutex<HashMap<String, MultiplexedConnection>>,
}

impl Server {
    pub(super) async fn connect(
        entry_points: &[String],
        master_name: Option<&str>,
        timeout: Duration,
    ) -> Result<Self> {
        let (lookups, primaries, connections) = Default::default();
        let (entry_points, master_name) = (entry_points.to_vec(), master_name.map(str::to_owned));
        let server = Self { entry_points, master_name, timeout, lookups, primaries, connections };
        server.send::<()>(&server.entry_points[0], &redis::cmd("PING")).await?;
        Ok(server)
    }

    pub(super) async fn ask<T: FromRedisValue>(&self, key: &str, command: &Cmd) -> Result<T> {
        let mut reply = self.send(&self.primary(key).await?, command).await;
        if let Some((address, _)) = reply.as_ref().err().and_then(|error| error.redirect_node()) {
            let url = format!("redis://{address}");
            self.primaries.lock().insert(key.to_owned(), url.clone());
            reply = self.send(&url, command).await;
        }
        Ok(reply.inspect_err(|_| _ = self.primaries.lock().remove(key))?)
    }

    pub(super) async fn subscriber(&self, key: &str) -> Result<PubSub> {
        Ok(Client::open(self.primary(key).await?)?.get_async_pubsub().await?)
    }

    async fn primary(&self, key: &str) -> Result<String> {
        if let Some(url) = self.primaries.lock().get(key) {
            return Ok(url.clone());
        }
        let next = self.lookups.fetch_add(1, Ordering::Relaxed) % self.entry_points.len();
        let mut url = self.entry_points[next].clone();
        if let Some(name) = &self.master_name {
            let mut lookup = redis::cmd("SENTINEL");
            let found: Option<(String, u16)> =
                self.send(&url, lookup.arg("get-master-addr-by-name").arg(name)).await?;
            let (host, port) = found.context("the Sentinel knows no such primary")?;
            url = format!("redis://{host}:{port}");
        }
        self.primaries.lock().insert(key.to_owned(), url.clone());
        Ok(url)
    }

    async fn send<T: FromRedisValue>(&self, url: &str, command: &Cmd) -> RedisResult<T> {
        let known = self.connections.lock().get(url).cloned();
        let mut connection = match known {
            Some(connection) => connection,
            None => {
                let config = AsyncConnectionConfig::new()
                    .set_connection_timeout(Some(self.timeout))
                    .set_response_timeout(Some(self.timeout));
                let client = Client::open(url)?;
                let opened = client.get_multiplexed_async_connection_with_config(&config).await?;
                self.connections.lock().entry(url.to_owned()).or_insert(opened).clone()
            }
        };
        let reply = command.query_async(&mut connection).await;
        if reply.as_ref().is_err_and(|error| error.code().is_none()) {
            self.connections.lock().remove(url);
        }
        reply
    }
}
