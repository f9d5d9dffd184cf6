//! Which workers and servers a fault hits, and how an aimed one makes a grant fragile.

use std::time::Duration;

use anyhow::Result;
use tokio::time::{Instant, sleep};

use super::grudge::Grudge;
use super::{ActiveFault, Host, Phase};
use crate::db::SETTLE_LIMIT;
use crate::net::{Effect, Endpoint, Rules, Service};
use crate::setup::{Topology, worker_name};

use crate::workload::Words;

/// How an aimed fault on a server is to lose a grant.
#[derive(Clone, Copy, Eq, PartialEq)]
pub enum Threat {
    /// The server forgets the grant.
    Forgetting,
    /// A replica takes over without it.
    Failover,
    Both,
}

impl ActiveFault<'_> {
    pub fn workers(&self) -> &[usize] {
        self.plan.shape.workers().unwrap_or_default()
    }

    /// It is `None` if the fault can affect every worker.
    pub(super) fn only_affected_workers(&self) -> Option<&[usize]> {
        let effects = self.plan.nemesis.effects(self.system.setup);
        self.plan
            .shape
            .workers()
            .filter(|_| !(self.plan.is_aimed() && effects.is_aimed_at_a_server))
    }

    /// The workers to which the lock must go on granting.
    pub fn workers_to_probe(&self) -> Vec<usize> {
        if self.plan.nemesis.is_cured_by_reconnecting() && self.system.workload.has_lock_keys() {
            return self.workers().to_vec();
        }
        self.workers_with_a_quorum()
    }

    /// The same, for a lock that needs only a majority of the servers.
    fn workers_with_a_quorum(&self) -> Vec<usize> {
        let (setup, rules) = (self.system.setup, self.rules.lock());
        if !setup.lock.takes_a_majority() {
            return Vec::new();
        }
        let servers = setup.layout().nodes();
        let has_a_quorum = |&worker: &usize| {
            let is_in_reach = |&node: &usize| {
                let (from, to) = (Endpoint::Worker(worker), Endpoint::Node(node));
                let links = [(from, to), (to, from)];
                self.victim.get() != Some(&node)
                    && links.into_iter().all(|link| rules.on(link, Service::Data).is_none())
            };
            (0..servers).filter(is_in_reach).count() > servers / 2
        };
        let affected = self.only_affected_workers().unwrap_or_default();
        (0..setup.knobs.workers).filter(|it| !affected.contains(it)).filter(has_a_quorum).collect()
    }

    /// Whether some link is cut or stalled now.
    pub fn holds_traffic(&self) -> bool {
        self.rules.lock().iter().next().is_some()
    }

    /// Such as "worker w2" or "workers w1, w3".
    pub fn workers_by_name(&self) -> String {
        let names = Vec::from_iter(self.workers().iter().map(|&index| worker_name(index)));
        let (one, several) = self.system.setup.worker_nouns();
        format!("{} {}", if names.len() == 1 { one } else { several }, names.join(", "))
    }

    /// The first process that it hits.
    pub fn host(&self) -> &dyn Host {
        let index = self.workers()[0];
        match self.system.copies.get(index) {
            Some(copy) => copy,
            None => &*self.system.workers[index],
        }
    }

    pub fn words(&self) -> Words {
        self.system.workload.words()
    }

    /// Such as "held key a".
    pub fn held(&self) -> String {
        format!("{} {}", self.words().held, self.key().unwrap_or_default())
    }

    /// Such as "acquire of key a".
    pub fn acquire(&self) -> String {
        format!("{} {}", self.words().acquire_of, self.key().unwrap_or_default())
    }

    /// Such as " as worker w2 held key a". It is empty unless the fault is aimed.
    pub fn as_the_target_held(&self) -> String {
        self.key()
            .map(|_| format!(" as {} {}", self.workers_by_name(), self.held()))
            .unwrap_or_default()
    }

    pub async fn reset_targets(&self) -> Result<()> {
        self.act_now(|| self.workers().iter().for_each(|&worker| self.system.network.reset(worker)))
            .await
    }

    /// Has a worker's library look for the new primary now, not after a timeout that it may lack.
    pub async fn reset_connections_of(&self, worker: usize) -> Result<()> {
        self.act_now(|| self.system.network.reset(worker)).await
    }

    /// Returns false if the moment has not come within the fault's duration.
    pub async fn await_moment(&self, has_come: impl Fn() -> bool) -> bool {
        let deadline = Instant::now() + self.duration;
        while !has_come() {
            if Instant::now() >= deadline || self.has_reached(Phase::Heal) {
                return false;
            }
            sleep(Duration::from_millis(1)).await;
        }
        true
    }

    /// The key's primary, the server that two majorities share, or else the first data node.
    pub fn server(&self) -> usize {
        let (order, layout) = (&self.plan.order, self.system.setup.layout());
        match self.primaries[..] {
            [] => order.iter().copied().find(|&node| node < layout.data_nodes()).unwrap_or(0),
            [primary] => primary,
            _ => order[order.len() / 2],
        }
    }

    /// Returns the present primary of the shard that [`Self::server`] belongs to.
    pub async fn primary(&self) -> Result<usize> {
        let db = self.system.db;
        db.await_primary(db.layout.shard_of(self.server()), SETTLE_LIMIT).await
    }

    pub fn grudge(&self) -> Grudge<'_> {
        let setup = self.system.setup;
        let mut grudge = Grudge::new(setup.layout(), setup.knobs.workers, &self.plan.order);
        grudge.nouns = setup.worker_nouns();
        grudge
    }

    /// Announces a fault on [`Self::server`], and returns when it is to be injected.
    ///
    /// For an aimed one, the grant is first made as fragile as it can be: kept from the replicas,
    /// or from all but a bare majority. Its holder is then cut off, so that it cannot learn of its
    /// loss and step back before anyone else is granted.
    pub async fn await_fragile_grant(&self, description: String, threat: Threat) -> Result<()> {
        self.await_fragile_grant_after(async { Ok(()) }, description, threat).await
    }

    /// The same, for a fault whose `first` part comes before the grant.
    pub async fn await_fragile_grant_after(
        &self,
        first: impl Future<Output = Result<()>>,
        description: String,
        threat: Threat,
    ) -> Result<()> {
        _ = self.victim.set(self.server());
        let (Some(_), setup) = (self.key(), self.system.setup) else {
            self.announce(description);
            return first.await;
        };
        let (layout, target, server) = (setup.layout(), self.workers()[0], self.server());
        let mut description =
            format!("{description} as {}, cut off, {}", self.workers_by_name(), self.held());
        let mut rules = Rules::default();
        if layout.topology == Topology::Independent
            && threat != Threat::Failover
            && setup.lock.takes_a_majority()
        {
            let mut cuts = self.grudge();
            cuts.bridge(target);
            rules = cuts.rules;
            description += " on a bare majority";
        } else if layout.replicas > 0
            && threat != Threat::Forgetting
            && setup.knobs.replica_acks.count() == 0
        {
            for replica in layout.siblings(server).skip(self.spared_replicas) {
                rules.one_way(Endpoint::Node(server), Endpoint::Node(replica), Effect::Stall);
            }
            description += " and replication lagged";
        }
        self.announce_cuts(description, &rules);
        first.await?;
        self.impose(rules.clone()).await?;
        self.await_target().await;
        rules.cut(Endpoint::Worker(target), 0..layout.nodes());
        self.impose(rules).await?;
        // An acquire that got past the cut must run before the server forgets. Later, it would take
        // the key for a client that never hears of it, and keep the contender out.
        _ = self.system.db.nodes[server].ask::<()>("PING").await;
        Ok(())
    }
}
