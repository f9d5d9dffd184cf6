//! Whom a fault strikes, and how an aimed one makes sure that it hurts.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use tokio::time::{Instant, sleep};

use super::cuts::Cuts;
use super::{Cue, Strike};
use crate::network::{Effect, Party, Rules};
use crate::scenario::Topology;
use crate::worker::{self, Session};

/// What an aimed fault on a server is after.
#[derive(Clone, Copy, Eq, PartialEq)]
pub(super) enum Loss {
    /// The server forgets the grant.
    Memory,
    /// A replica takes over without it.
    Failover,
    Both,
}

impl Strike<'_> {
    pub(super) fn workers(&self) -> &[usize] {
        self.fault.shape.workers().unwrap_or_default()
    }

    /// Such as "worker w2" or "workers w1, w3".
    pub(super) fn workers_by_name(&self) -> String {
        let names = Vec::from_iter(self.workers().iter().map(|&index| worker::name(index)));
        format!("worker{} {}", if names.len() == 1 { "" } else { "s" }, names.join(", "))
    }

    pub(super) fn session(&self) -> Arc<Session> {
        self.rig.workers[self.workers()[0]].session()
    }

    /// Has a worker's library look for the new primary now, not after a timeout that it may lack.
    pub async fn reset_connections_of(&self, worker: usize) -> Result<()> {
        self.act_now(|| self.rig.network.reset(worker)).await
    }

    /// Gives up after the fault's duration.
    pub(super) async fn await_moment(&self, has_come: impl Fn() -> bool) -> bool {
        let deadline = Instant::now() + self.duration;
        while !has_come() {
            if Instant::now() >= deadline || self.has_reached(Cue::Over) {
                return false;
            }
            sleep(Duration::from_millis(1)).await;
        }
        true
    }

    /// The key's primary, the server that two majorities share, or else the first data node.
    pub(super) fn server(&self) -> usize {
        let (order, layout) = (&self.fault.order, self.rig.scenario.layout());
        match self.primaries[..] {
            [] => order.iter().copied().find(|&node| node < layout.data_nodes()).unwrap_or(0),
            [primary] => primary,
            _ => order[order.len() / 2],
        }
    }

    pub(super) fn cuts(&self) -> Cuts<'_> {
        let scenario = self.rig.scenario;
        Cuts::new(scenario.layout(), scenario.knobs.workers, &self.fault.order)
    }

    /// Announces a fault that does `deed` to [`Self::server`], and returns when it is to strike.
    ///
    /// For an aimed one, the grant is first made as fragile as it can be: kept from the replicas,
    /// or from all but a bare majority. Its holder is then cut off, so that it cannot learn of its
    /// loss and step back before anyone else is granted.
    pub(super) async fn corner_server(&self, deed: String, loss: Loss) -> Result<()> {
        let (Some(key), scenario) = (self.key(), self.rig.scenario) else {
            self.announce(deed);
            return Ok(());
        };
        let (layout, insider, server) = (scenario.layout(), self.workers()[0], self.server());
        let mut description =
            format!("{deed} as {}, cut off, held key {key}", self.workers_by_name());
        let mut rules = Rules::default();
        if layout.topology == Topology::Independent
            && loss != Loss::Failover
            && scenario.takes_a_majority()
        {
            let mut cuts = self.cuts();
            cuts.bridge(insider);
            rules = cuts.rules;
            description += " on a bare majority";
        } else if layout.replicas > 0 && loss != Loss::Memory && scenario.knobs.replica_acks == 0 {
            for replica in layout.siblings(server) {
                rules.one_way(Party::Node(server), Party::Node(replica), Effect::Stall);
            }
            description += " and replication lagged";
        }
        self.announce_cuts(description, &rules);
        self.impose(rules.clone()).await?;
        self.await_go().await;
        rules.cut(Party::Worker(insider), 0..layout.nodes());
        self.impose(rules).await?;
        // An acquire that got past the cut must run before the server forgets. Later, it would take
        // the key for a client that never hears of it, and keep the rival out.
        _ = self.rig.cluster.nodes[server].ask::<()>("PING").await;
        Ok(())
    }
}
