//! From flags to the scenarios that they ask for.
//!
//! Only a driver knows which locks and topologies it supports. So for one that is not ready-made,
//! every candidate is listed, and those that it turns down are struck off.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use clap::ValueEnum;
use parking_lot::Mutex;

use crate::cli::{BackendChoice, ReplicaAcks, RunArguments};
use crate::scenario::{
    Driver, Knobs, LockKind, Name, Nemesis, Production, Scenario, Selection, Topology,
};
use crate::worker::Ready;
use crate::worker::protocol::{Capability, Introduction};
use crate::{import, report};

/// Why a run did not take place, once its driver had spoken.
pub enum Refusal {
    Unsupported,
    Unfit(anyhow::Error),
}

pub type Setup = (LockKind, Topology);

pub struct Runs<'a> {
    arguments: &'a RunArguments,
    pub driver: Option<Driver>,
    production: Production,
    /// A lock's alternatives stand together, the preferred one first.
    setups: Vec<Setup>,
    said: Mutex<BTreeSet<String>>,
}

/// What the flags ask for, under one seed, if the driver turns nothing down.
pub fn scenarios(arguments: &RunArguments) -> Result<Vec<Scenario>> {
    let (runs, _) = Runs::new(arguments)?;
    let first_choices = runs.setups.chunk_by(|one, next| one.0 == next.0);
    first_choices.map(|setups| runs.scenario(setups[0], 0)).collect()
}

impl<'a> Runs<'a> {
    /// Every run is checked before the first one starts. Also returns what the user should know.
    pub fn new(arguments: &'a RunArguments) -> Result<(Self, Vec<String>)> {
        let master = arguments.sentinel_master.as_deref();
        let sentinels =
            arguments.sentinel_conf.as_ref().map(|it| import::sentinel_conf(it, master));
        let production = Production {
            redis_conf: arguments.redis_conf.as_deref().map(import::redis_conf).transpose()?,
            sentinel_conf: sentinels.transpose()?,
        };
        let driver = arguments.driver.as_ref().map(|it| Driver::new(it, &arguments.driver_option));
        let (setups, said) = Default::default();
        let mut runs = Self { arguments, driver, production, setups, said };
        let files = runs.production.redis_conf.iter().chain(&runs.production.sentinel_conf);
        let mut remarks = Vec::from_iter(files.flat_map(import::remarks));
        runs.choose_setups(&mut remarks)?;

        ensure!(
            arguments.site.image.is_none() || arguments.site.backend != BackendChoice::Local,
            "--image needs Docker; use --backend docker, or name a local server with --redis-bin"
        );
        remarks.retain(|remark| runs.is_news(remark));
        Ok((runs, remarks))
    }

    /// A default that the faults or the settings rule out is skipped. What the user named is refused.
    fn choose_setups(&mut self, remarks: &mut Vec<String>) -> Result<()> {
        let (mut objections, named) = (Vec::new(), &self.arguments.lock);
        for setup in self.candidates()? {
            let draft = self.draft(setup, 0);
            self.ready().map_or(Ok(()), |ready| ready.vet(&draft))?;
            match draft.suits_its_topology() {
                Ok(()) if self.setups.contains(&setup) => {}
                Ok(()) => self.setups.push(draft.validate().map(|()| setup)?),
                Err(cause) => objections.push((setup.0, cause)),
            }
        }
        for (lock, cause) in objections.into_iter().filter(|(lock, _)| !self.has(*lock)) {
            if self.setups.is_empty() || named.contains(&lock) {
                return Err(cause);
            }
            remarks.push(format!("Skipping {}: {cause}", Name(lock)));
        }
        self.require_replicas()?;
        if self.ready().is_some() && named.is_empty() {
            self.setups.truncate(1);
        }
        Ok(())
    }

    fn require_replicas(&mut self) -> Result<()> {
        let flag = match (self.arguments.replica_acks, self.arguments.replicas) {
            (Some(ReplicaAcks::All | ReplicaAcks::Count(1..)), _) => {
                "--replica-acks needs replicas"
            }
            (_, Some(1..)) => "--replicas needs a topology that has them",
            _ => return Ok(()),
        };
        let is_replicated = |(_, topology): &Setup| topology.is_replicated();
        ensure!(
            self.setups.iter().any(is_replicated),
            "{flag}; use --topology sentinel or cluster"
        );
        // A driver must not fall back to where the flag means nothing.
        if self.driver.is_some() {
            self.setups.retain(is_replicated);
        }
        Ok(())
    }

    fn candidates(&self) -> Result<Vec<Setup>> {
        let (topology, named) = (self.topology()?, &self.arguments.lock);
        if !self.arguments.workload.is_lock() {
            let workload = Name(self.arguments.workload);
            ensure!(
                named.is_empty(),
                "--workload {workload} has no choice of lock; leave --lock out"
            );
            ensure!(
                self.driver.is_none(),
                "--workload {workload} tests Lockstorm's own library; leave --driver out"
            );
            return Ok(vec![(LockKind::Reentrant, topology.unwrap_or(Topology::Standalone))]);
        }
        let mut locks = named.clone();
        if locks.is_empty() {
            locks.extend(self.ready().iter().flat_map(|ready| ready.setups).map(|setup| setup.0));
            locks.extend(LockKind::LIBRARY.iter().filter(|_| self.ready().is_none()));
            let hosted = |lock: &LockKind| topology.is_none_or(|topology| lock.runs_on(topology));
            // With none left, the first one's refusal says what there is.
            if locks.iter().any(hosted) {
                locks.retain(hosted);
            }
        }
        let shuns_cluster = self.production.is("cluster-enabled", "no");
        let hosts = |lock: LockKind| match (topology, self.ready(), lock.default_topology()) {
            (Some(topology), ..) => vec![topology],
            (_, Some(ready), _) if ready.setups.iter().any(|setup| setup.0 == lock) => {
                ready.setups.iter().filter(|setup| setup.0 == lock).map(|setup| setup.1).collect()
            }
            (.., Topology::Cluster) if self.driver.is_some() => {
                vec![Topology::Cluster, Topology::Sentinel, Topology::Standalone]
            }
            (.., Topology::Cluster) if shuns_cluster => vec![Topology::Sentinel],
            (.., default) => vec![default],
        };
        let is_possible =
            |&(_, host): &Setup| topology.is_some() || !shuns_cluster || host != Topology::Cluster;
        let setups =
            locks.into_iter().flat_map(|lock| hosts(lock).into_iter().map(move |it| (lock, it)));
        Ok(setups.filter(is_possible).collect())
    }

    /// The one that the flags or the imported files ask for.
    fn topology(&self) -> Result<Option<Topology>> {
        let asked = self.arguments.topology;
        if self.production.sentinel_conf.is_some() {
            ensure!(
                asked.is_none_or(|topology| topology == Topology::Sentinel),
                "--sentinel-conf needs --topology sentinel"
            );
            return Ok(Some(Topology::Sentinel));
        }
        Ok(asked.or(self.production.is("cluster-enabled", "yes").then_some(Topology::Cluster)))
    }

    fn ready(&self) -> Option<&'static Ready> {
        Ready::named(&self.driver.as_ref()?.name)
    }

    fn has(&self, lock: LockKind) -> bool {
        self.setups.iter().any(|setup| setup.0 == lock)
    }

    /// How many runs there will be, unless a driver may yet turn some down.
    pub fn count(&self) -> Option<u64> {
        let locks = self.setups.chunk_by(|one, next| one.0 == next.0).count() as u64;
        let is_known = self.driver.is_none() || self.ready().is_some() || locks == 1;
        is_known.then_some(locks * self.arguments.test_count)
    }

    pub fn setup(&self, index: usize) -> Option<Setup> {
        self.setups.get(index).copied()
    }

    /// The driver took this one, so no other topology is tried for it or for a lock of its kind.
    pub fn settle_on(&mut self, (lock, topology): Setup) {
        let is_alike = |other: LockKind| other.default_topology() == lock.default_topology();
        self.setups.retain(|&(other, host)| host == topology || !is_alike(other));
    }

    pub fn strike_off(&mut self, setup @ (lock, topology): Setup) -> Result<()> {
        self.setups.retain(|other| *other != setup);
        let lack = format!("the driver has no {} lock on {}", Name(lock), Name(topology));
        ensure!(
            self.has(lock) || !self.setups.is_empty() && !self.arguments.lock.contains(&lock),
            "{lack}; choose a --lock and a --topology for which it answers `init` with ok"
        );
        report::remark(format_args!("Skipped: {lack}"));
        Ok(())
    }

    /// Returns the scenario that the driver can play, and whatever has not been said of it yet.
    pub fn fit(
        &self,
        scenario: &Scenario,
        driver: &Introduction,
    ) -> Result<(Scenario, Vec<String>), Refusal> {
        // A fair lock that nobody asked for, and that claims no fairness, is the plain one again.
        let is_unfair = scenario.lock == LockKind::Fair && !driver.declares(Capability::Fair);
        if is_unfair && self.arguments.lock.is_empty() {
            return Err(Refusal::Unsupported);
        }
        let wants_all = self.arguments.nemesis.contains(&Selection::All);
        let (fitted, mut remarks) =
            scenario.fitted_to(driver, wants_all).map_err(Refusal::Unfit)?;
        let topology = Name(fitted.topology);
        let setup = if fitted.workload.is_lock() { topology.to_string() } else { fitted.title() };
        let skipped =
            Nemesis::value_variants().iter().filter(|it| wants_all && !fitted.admits(**it));
        remarks.extend(
            skipped.map(|it| format!("Skipping {}, which does not apply to {setup}", Name(it))),
        );
        let seconds = fitted.planned_time().as_secs();
        if seconds > fitted.knobs.time_limit.as_secs() {
            remarks.push(format!(
                "A run on {topology} takes about {seconds} s, so that each fault is aimed once"
            ));
        }
        remarks.extend(fitted.lease_warning().map(|warning| format!("Warning: {warning}")));
        remarks.extend(driver.unknown_capabilities().map(|warning| format!("Warning: {warning}")));
        remarks.retain(|remark| self.is_news(remark));
        Ok((fitted, remarks))
    }

    fn is_news(&self, remark: &str) -> bool {
        self.said.lock().insert(remark.to_owned())
    }

    pub fn scenario(&self, setup: Setup, seed: u64) -> Result<Scenario> {
        self.draft(setup, seed).planned()
    }

    fn draft(&self, (lock, topology): Setup, seed: u64) -> Scenario {
        let (arguments, default) = (self.arguments, Knobs::DEFAULT);
        let knobs = Knobs {
            concurrency: arguments.concurrency,
            workers: arguments.workers.unwrap_or(default.workers.min(arguments.concurrency)),
            keys: arguments.keys,
            time_limit: arguments.time_limit.unwrap_or(default.time_limit),
            rate: arguments.rate,
            lease: arguments.lease.unwrap_or(default.lease),
            fixed_lease: arguments.fixed_lease,
            wait: arguments.wait.unwrap_or(default.wait),
            hold: arguments.hold.unwrap_or(default.hold),
            nemesis_interval: arguments.nemesis_interval.unwrap_or(default.nemesis_interval),
            // In a comparison, these two flags are for those of the locks that have replicas.
            replicas: arguments.replicas.filter(|_| topology.is_replicated()),
            replica_acks: 0,
            expect_safe: arguments.expect.is_some(),
            placebo: arguments.placebo,
        };
        let mut scenario = Scenario {
            workload: arguments.workload,
            seed,
            knobs,
            driver: self.driver.clone(),
            production: self.production.clone(),
            promises: arguments.promise.clone(),
            ..Scenario::plain(lock, topology)
        };
        scenario.knobs.replica_acks = match arguments.replica_acks {
            Some(ReplicaAcks::Count(count)) if topology.is_replicated() => count,
            Some(ReplicaAcks::All) => scenario.layout().replicas,
            _ => 0,
        };
        let all = scenario.all_nemeses();
        scenario.nemeses = arguments.nemesis.iter().flat_map(|it| it.nemeses(&all)).collect();
        scenario
    }
}
