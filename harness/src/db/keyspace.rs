//! Watches the keys of an app, whose locks only the servers can show.

use anyhow::Result;
use redis::cmd;

use super::Node;
use crate::net::Monitor;

/// Keys that are new, deleted, expired and evicted, each on the key's own channel.
const EVENTS: &str = "Kngxe";
const LEASE_IN_A_DATABASE: &str =
    "redis.call('SELECT', ARGV[1]) return redis.call('PTTL', KEYS[1])";

impl Node {
    /// `keys` is a pattern, as for Redis's `KEYS`.
    pub async fn monitor(&self, keys: &str) -> Result<Monitor> {
        self.notify_of_keys().await?;
        Monitor::connect(self.address.real, keys).await
    }

    /// An app may ask for events too, so those that are on stay on.
    pub async fn notify_of_keys(&self) -> Result<()> {
        let (_, on): (String, String) = self.ask("CONFIG GET notify-keyspace-events").await?;
        if EVENTS.chars().all(|event| on.replace('A', "gxe").contains(event)) {
            return Ok(());
        }
        self.ask(&format!("CONFIG SET notify-keyspace-events {on}{EVENTS}")).await
    }

    /// The key's `PTTL`: -2 if there is no such key, and -1 if it has no lease.
    /// It is `None` if the key's slot is another node's.
    pub async fn lease_of(&self, database: u32, key: &[u8]) -> Result<Option<i64>> {
        let reply = match database {
            0 => self.send(cmd("PTTL").arg(key)).await,
            // The connection is shared, and a script's SELECT ends with the script.
            _ => {
                self.send(cmd("EVAL").arg(LEASE_IN_A_DATABASE).arg(1).arg(key).arg(database)).await
            }
        };
        match reply {
            Err(error) if error.code() == Some("MOVED") => Ok(None),
            reply => Ok(Some(reply?)),
        }
    }
}
