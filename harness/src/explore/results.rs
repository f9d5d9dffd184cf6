//! What an exploration has found so far, and the outcome that follows from it.

use std::collections::BTreeMap;
use std::time::Duration;

use super::diagnosis::{Diagnosis, Severity};
use super::lane::Played;
use super::play::TOO_SLOW;
use super::schedule::Schedule;
use super::subject::Subject;
use crate::outcome::Outcome;
use crate::text::count;

pub struct Exploration {
    pub subject: Subject,
    pub entries: Vec<Entry>,
    /// No two have one root.
    pub findings: Vec<Finding>,
    /// The schedules in which the driver failed, each with what it left.
    pub failures: Vec<(usize, Played)>,
    /// The text of each script, by its hash.
    pub scripts: BTreeMap<String, String>,
    /// Whether every schedule has been listed.
    pub is_planned: bool,
    /// Why it may have missed something, besides what its entries tell.
    pub doubts: Vec<String>,
    /// How the servers or the harness failed.
    pub error: Option<String>,
    pub duration: Duration,
}

pub struct Entry {
    pub schedule: Schedule,
    pub ending: Ending,
}

pub enum Ending {
    NotTried,
    /// It has what the schedule showed, which may be nothing.
    Played(Vec<Diagnosis>),
    Skipped(&'static str),
    /// It showed this, but the machine was too busy to tell whether the lock is to blame.
    InDoubt(String),
    Failed(String),
}

pub struct Finding {
    pub diagnosis: Diagnosis,
    pub schedule: Schedule,
    pub played: Played,
    /// Whether it came back in a new worker.
    pub is_repeated: bool,
}

impl Exploration {
    pub fn new(subject: Subject) -> Self {
        let (entries, findings, failures, scripts, is_planned, doubts, error, duration) =
            Default::default();
        Self { subject, entries, findings, failures, scripts, is_planned, doubts, error, duration }
    }

    pub fn add(&mut self, schedule: Schedule) -> usize {
        self.entries.push(Entry { schedule, ending: Ending::NotTried });
        self.entries.len() - 1
    }

    pub fn has_repeated(&self, diagnosis: &Diagnosis) -> bool {
        self.findings.iter().any(|it| it.is_repeated && it.diagnosis.has_the_root_of(diagnosis))
    }

    pub fn keep(&mut self, finding: Finding) {
        match self.findings.iter_mut().find(|it| it.diagnosis.has_the_root_of(&finding.diagnosis)) {
            Some(known) if known.is_repeated || !finding.is_repeated => {}
            Some(known) => *known = finding,
            None => self.findings.push(finding),
        }
    }

    /// Leaves out each finding that another explains, and puts the worst first.
    pub fn merge(&mut self) {
        let all = Vec::from_iter(self.findings.iter().map(|it| it.diagnosis.clone()));
        self.findings.retain(|Finding { diagnosis, .. }| {
            !all.iter()
                .any(|other| diagnosis.is_part_of(other) && !diagnosis.has_the_root_of(other))
        });
        self.findings.sort_by_key(|it| (it.diagnosis.kind, it.diagnosis.place.clone()));
    }

    pub fn count(&self, is_counted: impl Fn(&Ending) -> bool) -> usize {
        self.entries.iter().filter(|entry| is_counted(&entry.ending)).count()
    }

    pub fn tried(&self) -> usize {
        self.count(|it| !matches!(it, Ending::NotTried))
    }

    /// How many schedules were played with their fault.
    pub fn injected(&self) -> usize {
        let is_played = |it: &&Entry| matches!(it.ending, Ending::Played(_));
        self.entries.iter().filter(is_played).filter(|it| it.schedule.aim().is_some()).count()
    }

    pub fn skipped(&self) -> usize {
        self.count(|it| matches!(it, Ending::Skipped(_) | Ending::InDoubt(_)))
    }

    pub fn showing(&self, diagnosis: &Diagnosis) -> usize {
        self.count(|it| matches!(it, Ending::Played(shown) if shown.iter().any(|it| it.is_part_of(diagnosis))))
    }

    pub fn is_complete(&self) -> bool {
        self.is_planned && self.tried() == self.entries.len()
    }

    /// Why finding nothing would prove nothing.
    pub fn all_doubts(&self) -> Vec<String> {
        let (mut doubts, all) = (self.doubts.clone(), self.entries.len());
        if !self.is_planned {
            doubts.push("it ended before it had watched the lock's whole life".to_owned());
        } else if !self.is_complete() {
            doubts.push(format!(
                "only {} of {all} schedules were tried; raise --time-budget",
                self.tried()
            ));
        }
        let too_slow = self.count(|it| matches!(it, Ending::Skipped(TOO_SLOW)));
        if self.skipped() * 2 > all || too_slow * 20 > all {
            doubts.push(format!(
                "{} of {all} schedules were skipped; on a busy machine, raise --lease",
                self.skipped()
            ));
        }
        let unsure = self.count(|it| matches!(it, Ending::InDoubt(_)));
        if unsure > 0 {
            doubts.push(format!(
                "{} showed something that a busy machine could explain; raise --lease, or try on a quieter one",
                count(unsure as u64, "schedule")
            ));
        }
        doubts
    }

    pub fn outcome(&self) -> Outcome {
        if self.findings.iter().any(|it| it.diagnosis.severity != Severity::Note) {
            Outcome::Broken
        } else if self.error.is_some() || self.count(|it| matches!(it, Ending::Failed(_))) > 0 {
            Outcome::Error
        } else if self.all_doubts().is_empty() {
            Outcome::Kept
        } else {
            Outcome::Inconclusive
        }
    }
}
