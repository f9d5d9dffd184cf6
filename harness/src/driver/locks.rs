//! Builds the library's locks from an `init` request.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use clap::ValueEnum;
use futures_util::future::{join_all, try_join_all};
use lockstorm_locks::{Client, ClientBuilder, Lock, RedLock};
use serde::Deserialize;

use crate::scenario::{LockKind, Topology};
use crate::worker::protocol::{self, Init, Message, UNSUPPORTED};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Options {
    replica_acks: u32,
}

enum Servers {
    /// One deployment; or, for a MultiLock on independent servers, one client for each.
    Clients(Vec<Client>),
    Quorum(RedLock),
}

pub(super) struct Locks {
    kind: LockKind,
    servers: Servers,
    fixed_lease: Option<Duration>,
}

impl Locks {
    pub(super) async fn connect(init: &Init) -> Result<Self> {
        let (Ok(kind), Ok(topology)) =
            (LockKind::from_str(&init.lock, true), Topology::from_str(&init.topology, true))
        else {
            bail!(UNSUPPORTED);
        };
        ensure!(init.version == protocol::VERSION && kind.runs_on(topology), UNSUPPORTED);
        let options: Options =
            serde_json::from_value(init.options.clone().into()).context("bad options")?;
        let builders = match topology {
            Topology::Standalone => init.nodes.iter().take(1).map(ClientBuilder::server).collect(),
            Topology::Independent => init.nodes.iter().map(ClientBuilder::server).collect(),
            Topology::Cluster => vec![ClientBuilder::cluster(&init.nodes)],
            Topology::Sentinel => {
                vec![ClientBuilder::sentinel(
                    init.master_name.as_ref().context("`master_name` is missing")?,
                    &init.nodes,
                )]
            }
        };
        ensure!(!builders.is_empty(), "`nodes` is empty");

        // Scaled with the lease, so that a renewal has time for several tries.
        let lease = Duration::from_millis(init.lease_ms);
        let timeout = (lease / 6).clamp(Duration::from_secs(1), Duration::from_secs(3));
        let builders = builders.into_iter().map(|builder: ClientBuilder| {
            let builder =
                builder.lease(lease).response_timeout(timeout).connect_timeout(timeout * 3);
            builder.replica_acks(options.replica_acks).replica_ack_timeout(timeout / 2)
        });
        let servers = match kind {
            LockKind::Redlock => Servers::Quorum(RedLock::connect(builders).await?),
            _ => Servers::Clients(try_join_all(builders.map(ClientBuilder::connect)).await?),
        };
        Ok(Self { kind, servers, fixed_lease: (!init.renew).then_some(lease) })
    }

    pub(super) fn introduction(&self, id: u64) -> Message {
        let mut capabilities = vec!["reentrant", "tokens", "deadline", "renew", "cancel"];
        capabilities.extend((self.kind == LockKind::Fair).then_some("fair"));
        Message {
            capabilities: capabilities.into_iter().map(String::from).collect(),
            permanent_keys: vec!["redisson_lock_token:*".to_owned()],
            ..Message::ok(id)
        }
    }

    pub(super) fn named(&self, keys: &[String]) -> Result<Lock> {
        let lock = match (&self.servers, self.kind, keys) {
            (_, _, []) => bail!("give `key` or `keys`"),
            (Servers::Quorum(redlock), _, [key]) => redlock.lock(key),
            (Servers::Clients(clients), LockKind::Reentrant, [key]) => clients[0].lock(key),
            (Servers::Clients(clients), LockKind::Fair, [key]) => clients[0].fair_lock(key),
            (Servers::Clients(clients), LockKind::Multi, _) => Lock::multi(
                keys.iter().flat_map(|key| clients.iter().map(move |client| client.lock(key))),
            ),
            _ => return Err(anyhow!(UNSUPPORTED)),
        };
        Ok(match self.fixed_lease {
            Some(lease) => lock.fenced().fixed_lease(lease),
            None => lock.fenced(),
        })
    }

    pub(super) async fn shutdown(&self) {
        match &self.servers {
            Servers::Clients(clients) => _ = join_all(clients.iter().map(Client::shutdown)).await,
            Servers::Quorum(redlock) => redlock.shutdown().await,
        }
    }
}
