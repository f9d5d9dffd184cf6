//! What a run tests, and on what: the lock, the topology, the driver and the settings.

mod acks;
mod app;
mod delays;
mod driver;
mod driver_files;
mod drivers;
mod hold;
pub mod import;
mod knobs;
mod languages;
mod layout;
mod lock;
mod production;
mod ready_drivers;
mod topology;

use std::ops::RangeInclusive;

pub use acks::Acks;
use anyhow::{Result, ensure};
pub use app::{App, AppCommands, Habits};
use clap::ValueEnum;
pub use delays::{DelayOptions, Delays};
pub use driver::Driver;
pub use drivers::in_common;
pub use hold::Hold;
pub use knobs::{DAY, Flag, Knobs, valued};
pub use languages::Language;
pub use layout::{Layout, SENTINELS};
pub use lock::Lock;
use lockstorm_protocol::history::Deployment;
pub use production::{Imported, NO_EVICTION, Production};
pub use ready_drivers::ReadyDriver;
use serde::{Deserialize, Serialize};
pub use topology::Topology;

use crate::text::Name;

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct Setup {
    /// It has no meaning unless the workload is a plain lock.
    pub lock: Lock,
    pub topology: Topology,
    #[serde(flatten)]
    pub knobs: Knobs,
    /// It is `None` for Lockstorm's own locks.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub driver: Option<Driver>,
    /// The workers are dealt out among `driver` and these, in turn.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub other_drivers: Vec<Driver>,
    /// Its copies take the workers' places. `lock` then says only whether a grant takes a majority.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub app: Option<App>,
    /// The lock has declared that, left as it comes, it survives a failover.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_safe_default: bool,
    #[serde(flatten)]
    pub production: Production,
}

impl Setup {
    /// Every other setting has its default.
    pub fn new(lock: Lock, topology: Topology) -> Self {
        Self {
            lock,
            topology,
            knobs: Knobs::DEFAULT,
            driver: None,
            other_drivers: Vec::new(),
            app: None,
            has_safe_default: false,
            production: Production::default(),
        }
    }

    pub fn layout(&self) -> Layout {
        let usual = Layout::from(self.topology);
        let replicas = self.knobs.replicas.filter(|_| self.topology.is_replicated());
        Layout { replicas: replicas.unwrap_or(usual.replicas), ..usual }
    }

    pub fn validate(&self) -> Result<()> {
        let Self { lock, topology, knobs, .. } = self;
        let hosts = Topology::value_variants().iter().filter(|&&host| lock.runs_on(host));
        ensure!(
            lock.runs_on(*topology),
            "--lock {lock} cannot run on --topology {}; it runs on {}",
            Name(topology),
            Vec::from_iter(hosts.map(|host| Name(host).to_string())).join(", ")
        );
        knobs.validate()?;
        let replicas = self.layout().replicas;
        ensure!(
            knobs.replica_acks.count() <= replicas,
            "--replica-acks is {}, but a primary in --topology {} has {replicas} replicas; ask for no more, or for `all`",
            knobs.replica_acks,
            Name(topology)
        );
        ensure!(
            knobs.replica_acks.count() == 0 || lock.can_wait_for_replicas,
            "--lock {lock} cannot wait for replicas; leave --replica-acks out"
        );
        Ok(())
    }

    /// What a fault's description calls one of the processes under test, and several of them.
    pub fn worker_nouns(&self) -> (&'static str, &'static str) {
        if self.app.is_some() { ("copy", "copies") } else { ("worker", "workers") }
    }

    /// The knobs as flags, less those that mean nothing for an app.
    pub fn knobs_in_use(&self) -> Vec<Flag> {
        let mut flags = self.knobs.flags();
        if self.app.is_some() {
            flags.retain(|(flag, _)| App::takes(&flag[2..]) || *flag == "--lease");
            flags.insert(0, valued("--copies", self.knobs.workers));
        }
        flags
    }

    pub fn key_names(&self) -> Vec<String> {
        (0..self.knobs.keys).map(key_name).collect()
    }

    /// How many keys one acquire names.
    pub fn keys_per_acquire(&self) -> RangeInclusive<usize> {
        match self.knobs.keys_per_acquire {
            _ if !self.lock.takes_several_keys() => 1..=1,
            Some(count) => count..=count,
            None => self.knobs.keys.min(2)..=self.knobs.keys.min(3),
        }
    }

    /// A client that is retired comes back with its process id raised by the concurrency.
    pub fn worker_of(&self, process: u64) -> usize {
        (process % self.knobs.concurrency as u64) as usize % self.knobs.workers
    }

    /// What the checkers need to know of the servers and the clients to find a violation's cause.
    pub fn deployment(&self) -> Deployment {
        let servers =
            if self.topology == Topology::Independent { self.layout().nodes() } else { 1 };
        Deployment {
            servers: servers as u32,
            quorum: if self.lock.takes_a_majority() { servers / 2 + 1 } else { servers } as u32,
            clients: self.knobs.concurrency as u64,
            workers: self.knobs.workers as u64,
            hold: self.knobs.hold.as_nanos() as u64,
        }
    }

    /// How many replicas must be in reach for a grant.
    pub fn replicas_needed(&self) -> usize {
        self.knobs.replica_acks.count().max(self.production.min_replicas())
    }

    /// Whether the lock can be granted while one of its servers is out of reach.
    pub fn survives_a_lost_server(&self) -> bool {
        self.lock.takes_a_majority()
            || self.can_fail_over() && self.replicas_needed() < self.layout().replicas
    }
}

pub fn key_name(index: usize) -> String {
    ('a'..='z').nth(index).map_or_else(|| format!("k{index}"), String::from)
}

pub fn worker_name(index: usize) -> String {
    format!("w{}", index + 1)
}
