//! A validated, serialisable description of one run: its setup, its workload and its steps.

mod adapt;
mod file;
mod fit;
mod flags;
mod overrides;
mod plan;
mod script;
mod step;
mod warnings;

use std::ops::{Deref, DerefMut};
use std::time::Duration;

use anyhow::{Result, bail, ensure};
pub use file::ScenarioFile;
use lockstorm_protocol::history::APP;
pub use overrides::{Override, Strength, property_named};
pub use script::Symptom;
use serde::{Deserialize, Serialize};
pub use step::Step;

use crate::nemesis::{Effects, Nemesis};
use crate::setup::{Lock, ReadyDriver, Setup, Topology};
use crate::text::Name;
use crate::workload::Workload;

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct Scenario {
    #[serde(default, skip_serializing_if = "Workload::is_lock")]
    pub workload: Workload,
    #[serde(flatten)]
    pub setup: Setup,
    /// It is empty for a run without faults.
    pub nemeses: Vec<Nemesis>,
    pub seed: u64,
    /// The last one on a property counts.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub promises: Vec<Override>,
    /// What a shrunk scenario was seen to show.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reproduces: Option<Symptom>,
    pub steps: Vec<Step>,
}

/// The setup's fields are the scenario's own, as they are in `scenario.json`.
impl Deref for Scenario {
    type Target = Setup;

    fn deref(&self) -> &Setup {
        &self.setup
    }
}

impl DerefMut for Scenario {
    fn deref_mut(&mut self) -> &mut Setup {
        &mut self.setup
    }
}

impl From<Setup> for Scenario {
    /// Describes a lock under no fault, with no steps yet.
    fn from(setup: Setup) -> Self {
        let (workload, nemeses, seed, promises, reproduces, steps) = Default::default();
        Self { workload, setup, nemeses, seed, promises, reproduces, steps }
    }
}

impl Scenario {
    /// `nemeses` is a list as `--nemesis` takes it.
    #[cfg(test)]
    pub fn new(
        lock: Lock,
        topology: Topology,
        nemeses: &str,
        seed: u64,
        knobs: crate::setup::Knobs,
    ) -> Result<Self> {
        use clap::ValueEnum;

        let mut scenario = Self { seed, ..Setup { knobs, ..Setup::new(lock, topology) }.into() };
        let all = scenario.all_nemeses();
        let named = |name| crate::nemesis::Selection::from_str(name, false).unwrap().nemeses(&all);
        scenario.nemeses = nemeses.split(',').flat_map(named).collect();
        scenario.planned()
    }

    /// Checks it, and draws its steps.
    pub fn planned(mut self) -> Result<Self> {
        self.nemeses.sort();
        self.nemeses.dedup();
        self.validate()?;
        self.steps = plan::steps(&self);
        Ok(self)
    }

    /// Such as "fair on cluster".
    pub fn title(&self) -> String {
        if let Some(app) = &self.app {
            return format!("{} on {}", app.name(), Name(self.topology));
        }
        let driver = self.driver_names().map(|names| format!("{names}: "));
        format!("{}{} on {}", driver.unwrap_or_default(), self.subject(), Name(self.topology))
    }

    /// The title for a reader, in which a driver's command gives way to its library's name.
    pub fn heading(&self) -> String {
        let labelled = |labels| format!("{labels}: {} on {}", self.subject(), Name(self.topology));
        self.driver_labels().map_or_else(|| self.title(), labelled)
    }

    /// What is tested, in one word.
    pub fn subject(&self) -> String {
        match self.app {
            Some(_) => APP.to_owned(),
            None if self.workload.is_lock() => self.lock.to_string(),
            None => self.workload.to_string(),
        }
    }

    pub fn validate(&self) -> Result<()> {
        let workload = self.workload;
        if !workload.is_lock() {
            ensure!(
                self.lock == Lock::REENTRANT,
                "--workload {workload} has no choice of lock; leave --lock out"
            );
            ensure!(
                self.driver.is_none() || !workload.is_data(),
                "--workload {workload} tests Lockstorm's own library; leave --driver out"
            );
            let mut ready = self.drivers().filter_map(|driver| ReadyDriver::named(&driver.name));
            ready.try_for_each(|ready| ready.require_workload(&workload.to_string()))?;
            ensure!(
                self.topology != Topology::Independent,
                "--workload {workload} cannot run on --topology independent; use standalone, sentinel or cluster"
            );
        }
        self.setup.validate()?;
        if !self.nemeses.is_empty() {
            self.require_fitness_for_faults()?;
        }
        ensure!(
            self.knobs.workers >= 2 || self.nemeses.is_empty(),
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
        for nemesis in &self.nemeses {
            if let Some(cause) = nemesis.ruled_out_by_workload(self.workload) {
                bail!(
                    "--nemesis {nemesis} does not apply to --workload {}: {cause}",
                    self.workload
                );
            }
            if let Some(cause) = nemesis.ruled_out_by_servers(self) {
                bail!("--nemesis {nemesis} needs {cause}");
            }
        }
        Ok(())
    }

    /// Whether the fault applies to these servers and this workload.
    pub fn admits(&self, nemesis: Nemesis) -> bool {
        nemesis.ruled_out_by_servers(self).is_none()
            && nemesis.ruled_out_by_workload(self.workload).is_none()
    }

    /// Every fault that applies.
    pub fn all_nemeses(&self) -> Vec<Nemesis> {
        Nemesis::all()
            .filter(|it| self.admits(*it) && it.ruled_out_by_driver(self).is_none())
            .collect()
    }

    /// Whether some fault of this run has the effect.
    pub fn has_effect(&self, effect: impl Fn(Effects) -> bool) -> bool {
        self.nemeses.iter().any(|nemesis| effect(nemesis.effects(self)))
    }

    /// Whether the faults can make a replica take over.
    pub fn allows_failover(&self) -> bool {
        self.can_fail_over() && self.has_effect(|effects| effects.promotes_a_replica)
    }

    /// The time limit, or more if the faults need it.
    pub fn planned_time(&self) -> Duration {
        self.steps.iter().map(Step::duration).sum()
    }

    /// Adds the usual time for starting, for recovering from each fault, and for finishing.
    pub fn estimated_time(&self) -> Duration {
        let recovery = if self.topology.is_replicated() { 4 } else { 2 };
        self.planned_time() + Duration::from_secs(3 + recovery * self.faults().count() as u64)
    }
}
