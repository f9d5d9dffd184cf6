//! Chooses the locks and topologies that a run's options ask for.
//!
//! Only a driver knows which locks and topologies it supports. So for one that is not ready-made,
//! every candidate is listed, and those that it turns down are dropped. It is asked before the
//! first run, and again by each run that the answer left open.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use lockstorm_protocol::driver::{Capability, Introduction};
use parking_lot::Mutex;

use super::drafts::{Candidate, Drafts};
use super::options::{ReplicaAcks, RunOptions};
use super::{Context, Support, with_stand_in};
use crate::backend::BackendChoice;
use crate::nemesis::{Nemesis, Selection};
use crate::outcome::Failure;
use crate::scenario::Scenario;
use crate::setup::{Delays, Driver, Lock, import};
use crate::terminal;
use crate::text::Name;

/// Why a run did not take place, once its driver had spoken.
pub enum Refusal {
    Unsupported,
    Unfit(anyhow::Error),
}

pub struct Runs<'a> {
    options: &'a RunOptions,
    drafts: Drafts<'a>,
    /// A lock's alternatives stand together, the preferred one first.
    candidates: Vec<Candidate>,
    said: Mutex<BTreeSet<String>>,
    /// What was said of all the runs, before the first.
    pub remarks: Vec<String>,
}

/// What the flags ask for, under one seed, if the driver turns nothing down.
pub fn scenarios(options: &RunOptions) -> Result<Vec<Scenario>> {
    Runs::new(options)?.0.scenarios(0)
}

/// Locks of one kind are tested on one topology.
fn are_alike((lock, _): Candidate, (other, _): Candidate) -> bool {
    lock.default_topology() == other.default_topology()
}

fn displaces(taken: Candidate, other: Candidate) -> bool {
    are_alike(taken, other) && taken.1 != other.1
}

impl<'a> Runs<'a> {
    /// Every run is checked before the first one starts. Also returns what the user should know.
    pub fn new(options: &'a RunOptions) -> Result<(Self, Vec<String>)> {
        let (candidates, said, remarks) = Default::default();
        let mut runs = Self { options, drafts: Drafts::new(options)?, candidates, said, remarks };
        let production = &runs.drafts.production;
        let files = production.redis_conf.iter().chain(&production.sentinel_conf);
        // A dry run lists them in full.
        let files = files.filter(|_| !options.dry_run);
        let mut remarks = Vec::from_iter(files.flat_map(import::remarks));
        runs.choose_candidates(&mut remarks)?;
        remarks.extend(runs.idle_flags());
        let first = runs.candidate(0).map(|candidate| runs.drafts.scenario(candidate, 0));
        remarks
            .extend(first.iter().flat_map(Scenario::warnings).map(|it| format!("Warning: {it}")));

        ensure!(
            options.backend.image.is_none() || options.backend.backend != BackendChoice::Local,
            "--image needs Docker; use --backend docker, or name a local server with --redis-bin"
        );
        remarks.retain(|remark| runs.is_new(remark));
        runs.remarks.clone_from(&remarks);
        Ok((runs, remarks))
    }

    /// A default that the faults or the settings rule out is skipped. What the user named is refused.
    fn choose_candidates(&mut self, remarks: &mut Vec<String>) -> Result<()> {
        let (mut objections, named) = (Vec::new(), &self.options.lock);
        for candidate in self.drafts.candidates()? {
            let draft = self.drafts.scenario(candidate, 0);
            draft.validate_drivers()?;
            match draft.suits_its_topology() {
                Ok(()) if self.candidates.contains(&candidate) => {}
                Ok(()) => self.candidates.push(draft.validate().map(|()| candidate)?),
                Err(cause) => objections.push((candidate.0, cause)),
            }
        }
        for (lock, cause) in objections.into_iter().filter(|(lock, _)| !self.has(*lock)) {
            if self.candidates.is_empty() || named.contains(&lock) {
                return Err(cause);
            }
            remarks.push(format!("Skipping {}: {cause}", Name(lock)));
        }
        self.require_replicas()?;
        if self.drafts.ready().is_some() && named.is_empty() {
            self.candidates.truncate(1);
        }
        Ok(())
    }

    /// These are not refused, since a campaign gives them to all its variants alike.
    fn idle_flags(&self) -> Vec<String> {
        let drafts = Vec::from_iter(self.candidates.iter().map(|&it| self.drafts.scenario(it, 0)));
        let delays = self.options.delays.or(Delays::NONE);
        let is_idle = |applies: fn(&Scenario) -> bool| !drafts.iter().any(applies);
        let flags = [
            (
                self.options.keys_per_acquire.is_some()
                    && is_idle(|it| it.lock.takes_several_keys()),
                "--keys-per-acquire has no effect: only a MultiLock takes several keys",
            ),
            (
                !delays.replica_delay.is_zero() && is_idle(|it| it.layout().replicas > 0),
                "--replica-delay has no effect: there are no replicas",
            ),
            (
                delays.fault_delay.is_some()
                    && is_idle(|it| it.nemeses.iter().any(|each| each.given_millis(it).is_some())),
                "--fault-delay has no effect: no fault here slows a link",
            ),
        ];
        flags.into_iter().filter(|it| it.0).map(|it| format!("Warning: {}", it.1)).collect()
    }

    fn require_replicas(&mut self) -> Result<()> {
        let flag = match (self.options.replica_acks, self.options.replicas) {
            (Some(ReplicaAcks::All | ReplicaAcks::Count(1..)), _) => {
                "--replica-acks needs replicas"
            }
            (_, Some(1..)) => "--replicas needs a topology that has them",
            _ => return Ok(()),
        };
        let is_replicated = |(_, topology): &Candidate| topology.is_replicated();
        ensure!(
            self.candidates.iter().any(is_replicated),
            "{flag}; use --topology sentinel or cluster"
        );
        // A driver must not fall back to where the flag means nothing.
        if !self.drivers().is_empty() {
            self.candidates.retain(is_replicated);
        }
        Ok(())
    }

    pub fn drivers(&self) -> &[Driver] {
        &self.drafts.drivers
    }

    fn has(&self, lock: Lock) -> bool {
        self.candidates.iter().any(|candidate| candidate.0 == lock)
    }

    /// How many runs there will be, unless a driver may yet turn some down.
    pub fn count(&self) -> Option<u64> {
        let locks = self.candidates.chunk_by(|one, next| one.0 == next.0).count() as u64;
        let is_known = self.drivers().is_empty() || self.drafts.ready().is_some() || locks == 1;
        is_known.then_some(locks * self.options.test_count)
    }

    pub fn candidate(&self, index: usize) -> Option<Candidate> {
        self.candidates.get(index).copied()
    }

    /// Drops what the driver is known to lack, so that no topology is started for it.
    pub async fn ask_the_driver(&mut self, context: &Context<'_>) -> Result<(), Failure> {
        if self.drivers().len() != 1 || self.drafts.ready().is_some() || self.candidates.len() < 2 {
            return Ok(());
        }
        let lacking = with_stand_in(context, &self.options.output.out, async |stand_in| {
            let (mut lacking, mut possible) = (Vec::new(), Vec::new());
            for &candidate in &self.candidates {
                // Once the preferred topology is certain, the others are never tried.
                let mut rivals = possible.iter().filter(|(other, _)| are_alike(*other, candidate));
                if matches!(rivals.next(), Some(&(first, true)) if displaces(first, candidate)) {
                    continue;
                }
                match stand_in.ask(&self.drafts.scenario(candidate, 0)).await {
                    Support::Has(driver) if !self.is_redundant(candidate.0, &driver) => {
                        possible.push((candidate, true));
                    }
                    Support::Has(_) | Support::Lacks => lacking.push(candidate),
                    Support::Unknown => possible.push((candidate, false)),
                    Support::Failed => break,
                }
            }
            lacking
        });
        let lacking = lacking.await?;
        lacking.into_iter().try_for_each(|it| self.rule_out(it)).map_err(Failure::BadInput)
    }

    /// A fair lock that nobody asked for, and that claims no fairness, is the plain one again.
    fn is_redundant(&self, lock: Lock, driver: &Introduction) -> bool {
        lock == Lock::FAIR && !driver.declares(Capability::Fair) && self.options.lock.is_empty()
    }

    /// The driver took this one, so no other topology is tried for it or for a lock of its kind.
    pub fn settle_on(&mut self, taken: Candidate) {
        self.candidates.retain(|&other| !displaces(taken, other));
    }

    pub fn rule_out(&mut self, candidate @ (lock, topology): Candidate) -> Result<()> {
        self.candidates.retain(|other| *other != candidate);
        let workload = self.options.workload;
        ensure!(
            workload.is_lock(),
            "the driver has no {workload} on {}; choose a --workload and a --topology for which it \
             answers `init` with ok",
            Name(topology)
        );
        let lack = format!("the driver has no {} lock on {}", Name(lock), Name(topology));
        ensure!(
            self.has(lock) || !self.candidates.is_empty() && !self.options.lock.contains(&lock),
            "{lack}; choose a --lock and a --topology for which it answers `init` with ok"
        );
        terminal::remark(format_args!("Skipped: {lack}"));
        Ok(())
    }

    /// Returns the scenario that the driver can play, and whatever has not been said of it yet.
    pub fn fit(
        &self,
        scenario: &Scenario,
        drivers: &[Introduction],
    ) -> Result<(Scenario, Vec<String>), Refusal> {
        if drivers.iter().any(|driver| self.is_redundant(scenario.lock, driver)) {
            return Err(Refusal::Unsupported);
        }
        let wants_all = self.options.nemesis.contains(&Selection::All);
        let (fitted, mut remarks) =
            scenario.fitted_to(drivers, wants_all).map_err(Refusal::Unfit)?;
        let topology = Name(fitted.topology);
        let candidate = if fitted.workload.is_lock() && fitted.app.is_none() {
            topology.to_string()
        } else {
            fitted.title()
        };
        let skipped = Nemesis::all().filter(|it| wants_all && !fitted.admits(*it));
        remarks.extend(
            skipped.map(|it| format!("Skipping {}, which does not apply to {candidate}", Name(it))),
        );
        let seconds = fitted.planned_time().as_secs();
        if seconds > fitted.knobs.time_limit.as_secs() {
            remarks.push(format!(
                "A run on {topology} takes about {seconds} s, so that each fault is aimed once"
            ));
        }
        let warnings = fitted.warnings().map(|warning| format!("Warning: {warning}"));
        remarks.extend(warnings.filter(|warning| self.is_new(warning)));
        let unknown = drivers.iter().filter_map(Introduction::unknown_capabilities);
        remarks.extend(unknown.map(|warning| format!("Warning: {warning}")));
        // Each run keeps its own warnings.
        remarks.retain(|remark| self.is_new(remark) || remark.starts_with("Warning: "));
        Ok((fitted, remarks))
    }

    fn is_new(&self, remark: &str) -> bool {
        self.said.lock().insert(remark.to_owned())
    }

    /// Returns a scenario for each lock, as if the driver turned nothing down.
    pub fn scenarios(&self, seed: u64) -> Result<Vec<Scenario>> {
        let first_choices = self.candidates.chunk_by(|one, next| one.0 == next.0);
        first_choices.map(|candidates| self.scenario(candidates[0], seed)).collect()
    }

    pub fn scenario(&self, candidate: Candidate, seed: u64) -> Result<Scenario> {
        self.drafts.scenario(candidate, seed).planned()
    }
}
