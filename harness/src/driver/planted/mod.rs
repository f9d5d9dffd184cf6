//! Small locks, each of the broken ones with one mistake that people really make. They show that
//! the checkers catch such mistakes, and are not for use. Search for `Broken` to find each one.

mod claim;
mod counted;
mod hold;
mod queued;
mod quorum;
mod server;
mod simple;
mod waiting;

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use futures_util::future::try_join_all;
use tokio_util::sync::CancellationToken;

use super::hosted::{Acquiring, Locks, Refusal};
use crate::scenario::{Family, LockKind, Topology};
use crate::worker::protocol::{Capability, Init, Introduction, UNSUPPORTED};
use server::Server;

pub(super) struct Planted {
    kind: LockKind,
    family: Family,
    lease: Duration,
    renews: bool,
    /// One, except for a quorum.
    servers: Vec<Server>,
    subscribers: counted::Subscribers,
}

impl Planted {
    pub(super) async fn connect(
        init: &Init,
        kind: LockKind,
        family: Family,
        topology: Topology,
    ) -> Result<Arc<Self>> {
        ensure!(init.options.is_empty(), "this lock takes no options");
        let lease = Duration::from_millis(init.lease_ms);
        let (deployments, timeout) = match family {
            // Generous, so that the time that acquiring took can matter.
            Family::Quorum => (init.nodes.chunks(1), lease * 3 / 2),
            _ => (init.nodes.chunks(init.nodes.len()), Duration::from_secs(1)),
        };
        let master_name = init.master_name.as_deref().filter(|_| topology == Topology::Sentinel);
        let servers = deployments.map(|nodes| Server::connect(nodes, master_name, timeout));
        let (servers, subscribers) = (try_join_all(servers).await?, Default::default());
        Ok(Arc::new(Self { kind, family, lease, renews: init.renew, servers, subscribers }))
    }

    fn has_tokens(&self) -> bool {
        matches!(self.kind, LockKind::SimpleRedlock | LockKind::BrokenMaxToken)
    }
}

impl Locks for Arc<Planted> {
    type Entry = hold::Level;

    fn introduction(&self) -> Introduction {
        use Capability::*;
        let mut capabilities = vec![Deadline, Renew, Cancel];
        capabilities.extend((self.family == Family::Counted).then_some(Reentrant));
        capabilities.extend((self.family == Family::Queued).then_some(Fair));
        capabilities.extend(self.has_tokens().then_some(Tokens));
        Introduction::new(&capabilities, &["token:*"])
    }

    fn acquire(
        &self,
        keys: &[String],
        wait: Duration,
        queued: Box<dyn Fn() + Send + Sync>,
    ) -> Result<Acquiring<hold::Level>> {
        let [key] = keys else { bail!(UNSUPPORTED) };
        let (claim, cancelled) = (claim::Claim::new(self, key), CancellationToken::new());
        Ok(Box::pin(async move {
            // In a task of its own, so that a cancel lets the command under way finish.
            let _cancel = cancelled.clone().drop_guard();
            let contest = tokio::spawn(waiting::contend(claim, wait, queued, cancelled));
            contest.await.unwrap_or_else(|error| Err(Refusal::Unknown(error.to_string())))
        }))
    }
}
