//! The library's locks, as the worker hosts them.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use futures_util::future::{join_all, try_join_all};
use lockstorm_locks::{Client, ClientBuilder, Error, ErrorKind, Guard, Lock, RedLock};
use serde::Deserialize;

use super::hosted::{Acquiring, Entry, Locks, Refusal};
use crate::scenario::{LockKind, Topology};
use crate::worker::protocol::{Capability, Init, Introduction, UNSUPPORTED};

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

pub(super) struct Library {
    kind: LockKind,
    servers: Servers,
    fixed_lease: Option<Duration>,
}

pub(super) fn builders(
    init: &Init,
    topology: Topology,
) -> Result<impl Iterator<Item = ClientBuilder>> {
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

    // Scaled with the lease, so that a renewal has time for several tries.
    let lease = Duration::from_millis(init.lease_ms);
    let timeout = (lease / 6).clamp(Duration::from_secs(1), Duration::from_secs(3));
    Ok(builders.into_iter().map(move |builder: ClientBuilder| {
        let builder = builder.lease(lease).response_timeout(timeout).connect_timeout(timeout * 3);
        builder.replica_acks(options.replica_acks).replica_ack_timeout(timeout / 2)
    }))
}

impl Library {
    pub(super) async fn connect(init: &Init, kind: LockKind, topology: Topology) -> Result<Self> {
        let (builders, lease) = (builders(init, topology)?, Duration::from_millis(init.lease_ms));
        let servers = match kind {
            LockKind::Redlock => Servers::Quorum(RedLock::connect(builders).await?),
            _ => Servers::Clients(try_join_all(builders.map(ClientBuilder::connect)).await?),
        };
        Ok(Self { kind, servers, fixed_lease: (!init.renew).then_some(lease) })
    }

    fn named(&self, keys: &[String]) -> Result<Lock> {
        let lock = match (&self.servers, self.kind, keys) {
            (_, _, []) => bail!("give `key` or `keys`"),
            (Servers::Quorum(redlock), _, [key]) => redlock.lock(key),
            (Servers::Clients(clients), LockKind::Reentrant, [key]) => clients[0].lock(key),
            (Servers::Clients(clients), LockKind::Fair, [key]) => clients[0].fair_lock(key),
            (Servers::Clients(clients), LockKind::Multi, _) => Lock::multi(
                keys.iter().flat_map(|key| clients.iter().map(move |client| client.lock(key))),
            ),
            _ => bail!(UNSUPPORTED),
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

impl Locks for Library {
    type Entry = Guard;

    fn introduction(&self) -> Introduction {
        use Capability::*;
        let mut capabilities = vec![Reentrant, Tokens, Deadline, Renew, Cancel, ReplicaAcks];
        capabilities.extend((self.kind == LockKind::Fair).then_some(Fair));
        Introduction::new(&capabilities, &["redisson_lock_token:*"])
    }

    fn acquire(
        &self,
        keys: &[String],
        wait: Duration,
        queued: Box<dyn Fn() + Send + Sync>,
    ) -> Result<Acquiring<Guard>> {
        let lock = self.named(keys)?.on_queued(queued);
        Ok(Box::pin(async move { lock.acquire_timeout(wait).await.map_err(refusal) }))
    }
}

impl Entry for Guard {
    fn token(&self, key: &str) -> Option<u64> {
        self.token_for(key)
    }

    fn deadline(&self) -> Instant {
        self.valid_until()
    }

    fn is_lost(&self) -> bool {
        Guard::is_lost(self)
    }

    async fn next_deadline(&self, known: Instant) -> Option<Instant> {
        self.renewed_past(known).await.ok()
    }

    async fn reenter(&self) -> Result<Self, Refusal> {
        Guard::reenter(self).await.map_err(refusal)
    }

    async fn release(self) -> Result<(), Refusal> {
        Guard::release(self).await.map_err(release_refusal)
    }

    async fn as_reader(&self) -> Result<Self, Refusal> {
        self.enter_as_reader().await.map_err(|error| match error.kind() {
            ErrorKind::Lost => Refusal::NotOwner,
            _ => refusal(error),
        })
    }
}

pub(super) fn release_refusal(error: Error) -> Refusal {
    match error.kind() {
        ErrorKind::Lost => Refusal::NotOwner,
        // The library goes on trying, so the release may yet happen.
        _ => Refusal::Unknown(error.to_string()),
    }
}

pub(super) fn refusal(error: Error) -> Refusal {
    match error.kind() {
        ErrorKind::Busy => Refusal::Busy,
        ErrorKind::UnknownOutcome => Refusal::Unknown(error.to_string()),
        _ => Refusal::Failed(error.to_string()),
    }
}
