//! What a run's options ask for, before any driver has spoken: the pairs of lock and topology, and
//! an unplanned scenario for each.

use anyhow::{Result, ensure};

use super::options::RunOptions;
use crate::scenario::Scenario;
use crate::setup::{
    Acks, Delays, Driver, Knobs, Lock, Production, ReadyDriver, Setup, Topology, import,
};
use crate::text::Name;

pub type Candidate = (Lock, Topology);

pub(super) struct Drafts<'a> {
    options: &'a RunOptions,
    pub(super) drivers: Vec<Driver>,
    pub(super) production: Production,
}

impl<'a> Drafts<'a> {
    /// Reads the files that the options name.
    pub(super) fn new(options: &'a RunOptions) -> Result<Self> {
        let master = options.sentinel_master.as_deref();
        let sentinels = options.sentinel_conf.as_ref().map(|it| import::sentinel_conf(it, master));
        let production = Production {
            redis_conf: options.redis_conf.as_deref().map(import::redis_conf).transpose()?,
            sentinel_conf: sentinels.transpose()?,
        };
        let drivers = Driver::list(&options.driver, &options.driver_option);
        drivers.iter().try_for_each(Driver::require_secrets)?;
        Ok(Self { options, drivers, production })
    }

    pub(super) fn candidates(&self) -> Result<Vec<Candidate>> {
        let (topology, named) = (self.topology()?, &self.options.lock);
        if !self.options.workload.is_lock() {
            let workload = Name(self.options.workload);
            ensure!(
                named.is_empty(),
                "--workload {workload} has no choice of lock; leave --lock out"
            );
            ensure!(
                self.drivers.is_empty() || !self.options.workload.is_data(),
                "--workload {workload} tests Lockstorm's own library; leave --driver out"
            );
            return Ok(vec![(Lock::REENTRANT, topology.unwrap_or(Topology::Standalone))]);
        }
        let mut locks = named.clone();
        if locks.is_empty() {
            locks.extend(
                self.ready().iter().flat_map(|ready| &ready.supports).map(|candidate| candidate.0),
            );
            locks.extend(Lock::KINDS.iter().filter(|_| self.ready().is_none()));
            let hosted = |lock: &Lock| topology.is_none_or(|topology| lock.runs_on(topology));
            // With none left, the first one's refusal says what there is.
            if locks.iter().any(hosted) {
                locks.retain(hosted);
            }
        }
        let cluster_is_off = self.production.is("cluster-enabled", "no");
        let hosts = |lock: Lock| match (topology, self.ready(), lock.default_topology()) {
            (Some(topology), ..) => vec![topology],
            (_, Some(ready), _) if ready.supports.iter().any(|candidate| candidate.0 == lock) => {
                ready
                    .supports
                    .iter()
                    .filter(|candidate| candidate.0 == lock)
                    .map(|candidate| candidate.1)
                    .collect()
            }
            (.., Topology::Cluster) if !self.drivers.is_empty() => {
                vec![Topology::Cluster, Topology::Sentinel, Topology::Standalone]
            }
            (.., Topology::Cluster) if cluster_is_off => vec![Topology::Sentinel],
            (.., default) => vec![default],
        };
        let is_possible = |&(_, host): &Candidate| {
            topology.is_some() || !cluster_is_off || host != Topology::Cluster
        };
        let candidates =
            locks.into_iter().flat_map(|lock| hosts(lock).into_iter().map(move |it| (lock, it)));
        let mut candidates = Vec::from_iter(candidates.filter(is_possible));
        // What the user named and a ready driver lacks is kept, so that its refusal says so.
        let suits = |candidate: &Candidate| {
            let ready = self.drivers.iter().filter_map(|it| ReadyDriver::named(&it.name));
            ready.into_iter().all(|it| it.supports.contains(candidate))
        };
        let suitable = Vec::from_iter(candidates.iter().copied().filter(suits));
        if !suitable.is_empty() && named.iter().all(|lock| suitable.iter().any(|it| it.0 == *lock))
        {
            candidates = suitable;
        }
        Ok(candidates)
    }

    /// Returns the topology that the flags or the imported files ask for.
    fn topology(&self) -> Result<Option<Topology>> {
        let asked = self.options.topology;
        if self.production.sentinel_conf.is_some() {
            ensure!(
                asked.is_none_or(|topology| topology == Topology::Sentinel),
                "--sentinel-conf needs --topology sentinel"
            );
            return Ok(Some(Topology::Sentinel));
        }
        Ok(asked.or(self.production.is("cluster-enabled", "yes").then_some(Topology::Cluster)))
    }

    /// The first driver, if all of them are ready ones.
    pub(super) fn ready(&self) -> Option<&'static ReadyDriver> {
        let all = self.drivers.iter().map(|it| ReadyDriver::named(&it.name));
        all.collect::<Option<Vec<_>>>()?.first().copied()
    }

    pub(super) fn scenario(&self, (lock, topology): Candidate, seed: u64) -> Scenario {
        let (options, default) = (self.options, Knobs::DEFAULT);
        let knobs = Knobs {
            concurrency: options.concurrency,
            workers: options.workers.unwrap_or(default.workers.min(options.concurrency)),
            keys: options.keys,
            keys_per_acquire: options.keys_per_acquire.filter(|_| lock.takes_several_keys()),
            time_limit: options.time_limit.unwrap_or(default.time_limit),
            rate: options.rate,
            lease: options.lease.unwrap_or(default.lease),
            fixed_lease: options.fixed_lease,
            wait: options.wait.unwrap_or(default.wait),
            hold: options.hold.map_or(default.hold, |hold| hold.longest),
            shortest_hold: options.hold.map(|hold| hold.shortest),
            delays: options.delays.or(Delays::NONE),
            nemesis_interval: options.nemesis_interval.unwrap_or(default.nemesis_interval),
            // In a comparison, these two flags are for those of the locks that have replicas.
            replicas: options.replicas.filter(|_| topology.is_replicated()),
            replica_acks: Acks::NONE,
            expect_safe: options.expect.is_some(),
            placebo: options.placebo,
        };
        let production = self.production.clone();
        let mut scenario = Scenario {
            workload: options.workload,
            seed,
            promises: options.promise.clone(),
            ..Setup { knobs, production, app: options.app.clone(), ..Setup::new(lock, topology) }
                .into()
        };
        scenario.set_drivers(self.drivers.clone());
        scenario.knobs.replica_acks =
            options.replica_acks.map_or(Acks::NONE, |it| it.of(&scenario));
        let all = scenario.all_nemeses();
        scenario.nemeses = options.nemesis.iter().flat_map(|it| it.nemeses(&all)).collect();
        scenario
    }
}
