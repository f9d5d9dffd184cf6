//! A validated, serialisable description of one run: its settings, its steps and its promises.

mod driver;
mod flags;
mod layout;
mod lock;
mod nemesis;
mod plan;
mod production;
mod promise;
mod script;
mod step;
mod topology;
mod workload;

use std::fmt::{self, Debug};
use std::ops::RangeInclusive;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use clap::ValueEnum;
use serde::{Deserialize, Serialize};

pub use driver::Driver;
pub use flags::Flag;
pub use layout::{Layout, SENTINELS};
pub use lock::{Family, LockKind};
pub use nemesis::{Nemesis, Selection};
pub use production::{Imported, NO_EVICTION, Production};
pub use promise::{Hazard, Override, Promise, Strength, property_named};
pub use script::Symptom;
pub use step::{Fault, Shape, Step};
pub use topology::Topology;
pub use workload::{PERMITS, STALENESS, WorkloadKind};

const DAY: Duration = Duration::from_secs(24 * 60 * 60);

/// Shows an enum's variant under the name that it has in flags and files.
pub struct Name<T>(pub T);

impl<T: Serialize> fmt::Display for Name<T> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.serialize(formatter)
    }
}

/// The settings that have a default.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct Knobs {
    pub concurrency: usize,
    pub workers: usize,
    pub keys: usize,
    #[serde(with = "humantime_serde")]
    pub time_limit: Duration,
    pub rate: f64,
    #[serde(with = "humantime_serde")]
    pub lease: Duration,
    pub fixed_lease: bool,
    #[serde(with = "humantime_serde")]
    pub wait: Duration,
    #[serde(with = "humantime_serde")]
    pub hold: Duration,
    #[serde(with = "humantime_serde")]
    pub nemesis_interval: Duration,
    /// Of each primary, if not the topology's usual number.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub replicas: Option<usize>,
    pub replica_acks: usize,
    pub expect_safe: bool,
    /// Every fault goes through its motions, but injects nothing.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub placebo: bool,
}

impl Knobs {
    /// The lease outlasts a failover, which would otherwise hide behind its expiry.
    pub const DEFAULT: Self = Self {
        concurrency: 32,
        workers: 4,
        keys: 4,
        time_limit: Duration::from_secs(15),
        rate: 0.0,
        lease: Duration::from_secs(6),
        fixed_lease: false,
        wait: Duration::from_secs(1),
        hold: Duration::from_millis(5),
        nemesis_interval: Duration::from_secs(5),
        replicas: None,
        replica_acks: 0,
        expect_safe: false,
        placebo: false,
    };

    /// Long enough for any lease to have ended, whatever the drift.
    pub fn past_the_lease(&self) -> Duration {
        self.lease * 5 / 4
    }

    fn validate(&self) -> Result<()> {
        within("--concurrency", self.concurrency, 1..=10_000)?;
        within("--workers", self.workers, 1..=self.concurrency.min(256))?;
        within("--keys", self.keys, 1..=10_000)?;
        within("--time-limit", self.time_limit, Duration::from_secs(1)..=DAY)?;
        within("--lease", self.lease, Duration::from_millis(100)..=DAY)?;
        within("--wait", self.wait, Duration::ZERO..=DAY)?;
        within("--hold", self.hold, Duration::ZERO..=DAY)?;
        within("--nemesis-interval", self.nemesis_interval, Duration::from_secs(1)..=DAY)?;
        within("--replicas", self.replicas.unwrap_or(0), 0..=5)?;
        if self.rate != 0.0 {
            within("--rate", self.rate, 0.01..=1e6)?;
        }
        Ok(())
    }
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct Scenario {
    #[serde(default, skip_serializing_if = "WorkloadKind::is_lock")]
    pub workload: WorkloadKind,
    /// Of no meaning for any other workload.
    pub lock: LockKind,
    pub topology: Topology,
    /// Empty for a run without faults.
    pub nemeses: Vec<Nemesis>,
    pub seed: u64,
    #[serde(flatten)]
    pub knobs: Knobs,
    /// `None` for Lockstorm's own locks.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub driver: Option<Driver>,
    #[serde(flatten)]
    pub production: Production,
    /// The last one on a property counts.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub promises: Vec<Override>,
    /// What a shrunk scenario was seen to show.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reproduces: Option<Symptom>,
    pub steps: Vec<Step>,
}

impl Scenario {
    /// With every default, and no steps yet.
    pub fn plain(lock: LockKind, topology: Topology) -> Self {
        let (nemeses, seed, driver, production, promises, reproduces, steps) = Default::default();
        let (workload, knobs) = (WorkloadKind::Lock, Knobs::DEFAULT);
        Self {
            workload,
            lock,
            topology,
            nemeses,
            seed,
            knobs,
            driver,
            production,
            promises,
            reproduces,
            steps,
        }
    }

    #[cfg(test)]
    pub fn new(
        lock: LockKind,
        topology: Topology,
        nemeses: &[Nemesis],
        seed: u64,
        knobs: Knobs,
    ) -> Result<Self> {
        Self { nemeses: nemeses.to_vec(), seed, knobs, ..Self::plain(lock, topology) }.planned()
    }

    /// Checks it, and draws its steps.
    pub fn planned(mut self) -> Result<Self> {
        self.nemeses.sort();
        self.nemeses.dedup();
        self.validate()?;
        self.steps = plan::steps(&self);
        Ok(self)
    }

    pub fn layout(&self) -> Layout {
        let usual = Layout::from(self.topology);
        let replicas = self.knobs.replicas.filter(|_| self.topology.is_replicated());
        Layout { replicas: replicas.unwrap_or(usual.replicas), ..usual }
    }

    /// Such as "fair on cluster".
    pub fn title(&self) -> String {
        let driver = self.driver.as_ref().map(|driver| format!("{}: ", driver.name));
        format!("{}{} on {}", driver.unwrap_or_default(), self.subject(), Name(self.topology))
    }

    /// What is tested, in one word.
    pub fn subject(&self) -> String {
        if self.workload.is_lock() {
            Name(self.lock).to_string()
        } else {
            Name(self.workload).to_string()
        }
    }

    pub fn validate(&self) -> Result<()> {
        let Self { lock, topology, knobs, .. } = self;
        if !self.workload.is_lock() {
            let workload = Name(self.workload);
            ensure!(
                *lock == LockKind::Reentrant,
                "--workload {workload} has no choice of lock; leave --lock out"
            );
            ensure!(
                self.driver.is_none(),
                "--workload {workload} tests Lockstorm's own library; leave --driver out"
            );
            ensure!(
                *topology != Topology::Independent,
                "--workload {workload} cannot run on --topology independent; use standalone, sentinel or cluster"
            );
        }
        let hosts = Topology::value_variants().iter().filter(|&&host| lock.runs_on(host));
        let hosts: Vec<String> = hosts.map(|host| Name(host).to_string()).collect();
        ensure!(
            lock.runs_on(*topology),
            "--lock {} cannot run on --topology {}; it runs on {}",
            Name(lock),
            Name(topology),
            hosts.join(", ")
        );
        knobs.validate()?;
        let replicas = self.layout().replicas;
        ensure!(
            knobs.replica_acks <= replicas,
            "--replica-acks is {}, but a primary in --topology {} has {replicas} replicas; ask for no more, or for `all`",
            knobs.replica_acks,
            Name(topology)
        );
        ensure!(
            knobs.replica_acks == 0 || lock.can_wait_for_replicas(),
            "--lock {} cannot wait for replicas; leave --replica-acks out",
            Name(lock)
        );
        ensure!(
            knobs.workers >= 2 || self.nemeses.is_empty(),
            "a fault needs a client on each side; use --workers and --concurrency of at least 2"
        );
        self.suits_its_topology()
    }

    pub fn suits_its_topology(&self) -> Result<()> {
        let (topology, replicas) = (Name(self.topology), self.layout().replicas);
        let needed = self.production.min_replicas();
        ensure!(
            needed <= replicas,
            "min-replicas-to-write is {needed}, but a primary in --topology {topology} has {replicas} \
             replicas, and would refuse every lock; use sentinel or cluster, with --replicas {needed} or more"
        );
        if let Some(nemesis) = self.nemeses.iter().find(|&&nemesis| !self.admits(nemesis)) {
            if let Some(cause) = self.workload.rules_out(*nemesis) {
                bail!(
                    "--nemesis {} does not apply to --workload {}: {cause}",
                    Name(nemesis),
                    Name(self.workload)
                );
            }
            let cause = match replicas {
                0 => format!("--topology {topology} has none here; use sentinel or cluster"),
                _ => "the imported settings let none take over".to_owned(),
            };
            bail!("--nemesis {} needs replicas, and {cause}", Name(nemesis));
        }
        Ok(())
    }

    /// Whether these servers, and this workload, can suffer the fault.
    pub fn admits(&self, nemesis: Nemesis) -> bool {
        (nemesis != Nemesis::Failover || self.can_fail_over())
            && self.workload.rules_out(nemesis).is_none()
    }

    /// Every fault that applies.
    pub fn all_nemeses(&self) -> Vec<Nemesis> {
        let applies = |&it: &Nemesis| self.admits(it) && self.driver_rules_out(it).is_none();
        Nemesis::value_variants().iter().copied().filter(applies).collect()
    }

    /// The time limit, or more if the faults need it.
    pub fn planned_time(&self) -> Duration {
        self.steps.iter().map(Step::duration).sum()
    }

    /// With the usual time for starting, for recovering from each fault, and for finishing.
    pub fn estimated_time(&self) -> Duration {
        let recovery = if self.topology.is_replicated() { 4 } else { 2 };
        self.planned_time() + Duration::from_secs(3 + recovery * self.faults().count() as u64)
    }

    pub fn key_names(&self) -> Vec<String> {
        (0..self.knobs.keys).map(key_name).collect()
    }

    /// A client that is retired comes back with its process id raised by the concurrency.
    pub fn worker_of(&self, process: u64) -> usize {
        (process % self.knobs.concurrency as u64) as usize % self.knobs.workers
    }

    pub fn takes_a_majority(&self) -> bool {
        self.lock.takes_a_majority()
    }

    /// Whether the lock can be granted while one of its servers is out of reach.
    pub fn survives_a_lost_server(&self) -> bool {
        let needed = self.knobs.replica_acks.max(self.production.min_replicas());
        self.takes_a_majority() || self.can_fail_over() && needed < self.layout().replicas
    }

    /// Whether the faults can make a replica take over.
    pub fn allows_failover(&self) -> bool {
        self.can_fail_over() && self.nemeses.iter().any(|nemesis| nemesis.can_cause_failover())
    }
}

pub fn key_name(index: usize) -> String {
    ('a'..='z').nth(index).map_or_else(|| format!("k{index}"), String::from)
}

fn within<T: PartialOrd + Debug>(flag: &str, value: T, limits: RangeInclusive<T>) -> Result<()> {
    ensure!(
        limits.contains(&value),
        "{flag} is {value:?}; choose from {:?} to {:?}",
        limits.start(),
        limits.end()
    );
    Ok(())
}
