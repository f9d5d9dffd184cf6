//! A validated, serialisable description of one run: its settings, its steps and its promises.

mod lock;
mod nemesis;
mod plan;
mod promise;
mod step;
mod topology;

use std::fmt::{self, Debug};
use std::ops::RangeInclusive;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use clap::ValueEnum;
use serde::{Deserialize, Serialize};

pub use lock::{Family, LockKind};
pub use nemesis::{Nemesis, Selection};
pub use promise::{Hazard, Promise, Strength};
pub use step::{Fault, Shape, Step};
pub use topology::Topology;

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
        if self.rate != 0.0 {
            within("--rate", self.rate, 0.01..=1e6)?;
        }
        Ok(())
    }
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct Scenario {
    pub lock: LockKind,
    pub topology: Topology,
    /// Empty for a run without faults.
    pub nemeses: Vec<Nemesis>,
    pub seed: u64,
    #[serde(flatten)]
    pub knobs: Knobs,
    pub steps: Vec<Step>,
}

impl Scenario {
    pub fn new(
        lock: LockKind,
        topology: Topology,
        nemeses: &[Nemesis],
        seed: u64,
        knobs: Knobs,
    ) -> Result<Self> {
        let mut nemeses = nemeses.to_vec();
        nemeses.sort();
        nemeses.dedup();
        let mut scenario = Self { lock, topology, nemeses, seed, knobs, steps: Vec::new() };
        scenario.validate()?;
        scenario.steps = plan::steps(&scenario);
        Ok(scenario)
    }

    pub fn validate(&self) -> Result<()> {
        let Self { lock, topology, knobs, .. } = self;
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
        ensure!(
            knobs.replica_acks <= topology.replicas(),
            "--replica-acks is {}, but a primary in --topology {} has {} replicas; ask for no more, or for `all`",
            knobs.replica_acks,
            Name(topology),
            topology.replicas()
        );
        ensure!(
            knobs.replica_acks == 0 || lock.family().is_none(),
            "--lock {} cannot wait for replicas; leave --replica-acks out",
            Name(lock)
        );
        ensure!(
            knobs.workers >= 2 || self.nemeses.is_empty(),
            "a fault needs a client on each side; use --workers and --concurrency of at least 2"
        );
        if let Some(nemesis) = self.nemeses.iter().find(|nemesis| !nemesis.applies_to(*topology)) {
            bail!(
                "--nemesis {} needs replicas, and --topology {} has none; use sentinel or cluster",
                Name(nemesis),
                Name(topology)
            );
        }
        Ok(())
    }

    /// The time limit, or more if the faults need it.
    pub fn planned_time(&self) -> Duration {
        self.steps.iter().map(Step::duration).sum()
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
        self.takes_a_majority() || self.knobs.replica_acks < self.topology.replicas()
    }

    /// Whether the faults can make a replica take over.
    pub fn allows_failover(&self) -> bool {
        self.topology.replicas() > 0
            && self.nemeses.iter().any(|nemesis| nemesis.can_cause_failover())
    }

    /// The flags that make this scenario again.
    pub fn flags(&self) -> Vec<String> {
        let nemeses: Vec<String> =
            self.nemeses.iter().map(|nemesis| Name(nemesis).to_string()).collect();
        let nemeses = match nemeses[..] {
            [] => "none".to_owned(),
            _ if self.nemeses == Selection::All.nemeses(self.topology) => "all".to_owned(),
            _ => nemeses.join(","),
        };
        let (lock, topology) = (Name(self.lock), Name(self.topology));
        let mut flags =
            format!("--nemesis {nemeses} --lock {lock} --topology {topology} --seed {}", self.seed);
        for (flag, default) in self.knobs.flags().into_iter().zip(Knobs::DEFAULT.flags()) {
            if flag != default {
                flags = format!("{flags} {flag}");
            }
        }
        flags.split(' ').map(str::to_owned).collect()
    }
}

impl Knobs {
    fn flags(&self) -> [String; 13] {
        let time = |duration| humantime::format_duration(duration).to_string().replace(' ', "");
        let switch = |flag: &str, on| if on { flag.to_owned() } else { String::new() };
        [
            format!("--concurrency {}", self.concurrency),
            format!("--workers {}", self.workers),
            format!("--keys {}", self.keys),
            format!("--time-limit {}", time(self.time_limit)),
            format!("--rate {}", self.rate),
            format!("--lease {}", time(self.lease)),
            switch("--fixed-lease", self.fixed_lease),
            format!("--wait {}", time(self.wait)),
            format!("--hold {}", time(self.hold)),
            format!("--nemesis-interval {}", time(self.nemesis_interval)),
            format!("--replica-acks {}", self.replica_acks),
            switch("--expect safe", self.expect_safe),
            switch("--placebo", self.placebo),
        ]
    }
}

fn key_name(index: usize) -> String {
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
