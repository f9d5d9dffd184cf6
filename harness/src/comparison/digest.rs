//! The part of a summary that runs are compared by.

use std::collections::BTreeMap;

use anyhow::Result;
use lockstorm_checkers::{Cause, FailoverGrants, Kind, NO_CONTENTION, Property, Verdict};
use serde::Deserialize;
use serde_json::Value;

use crate::judge::{Costs, Percentiles, Summary};
use crate::outcome::Outcome;
use crate::scenario::Strength;
use crate::store::RunFolder;
use crate::text::count;

#[derive(Deserialize)]
pub struct Digest {
    pub outcome: Outcome,
    pub error: Option<String>,
    #[serde(default)]
    pub interrupted: bool,
    #[serde(default)]
    doubts: Vec<String>,
    #[serde(default)]
    pub warnings: Vec<String>,
    #[serde(default)]
    pub server: String,
    #[serde(default)]
    pub backend: String,
    pub driver_version: Option<String>,
    pub grants: u64,
    pub duration_s: f64,
    /// A summary of the first release has none.
    #[serde(flatten)]
    pub costs: Option<Costs>,
    #[serde(default)]
    pub(super) seed: u64,
    pub evenness: Option<f64>,
    #[serde(default)]
    pub(super) failovers: Vec<FailoverGrants>,
    pub properties: BTreeMap<Property, Judgement>,
    latency: BTreeMap<String, Percentiles>,
}

#[derive(Deserialize)]
pub struct Judgement {
    pub verdict: Verdict,
    pub violations: u64,
    promise: Option<Strength>,
    reason: Option<String>,
    #[serde(default)]
    broken: bool,
    #[serde(default)]
    pub(super) causes: BTreeMap<Cause, u64>,
    #[serde(default)]
    evidence: Vec<Evidence>,
}

#[derive(Clone, Copy, Deserialize)]
pub struct Evidence {
    pub kind: Kind,
    pub cause: Option<Cause>,
}

impl Judgement {
    /// A summary without causes was judged by its promises alone.
    pub(super) fn is_broken(&self) -> bool {
        let must_hold = self.promise != Some(Strength::MayBreak);
        self.broken || self.causes.is_empty() && self.verdict == Verdict::Invalid && must_hold
    }
}

impl Digest {
    /// A run that was killed left no summary, so its history is checked.
    pub fn of(folder: &RunFolder) -> Result<Self> {
        if let Some(digest) = folder.read_summary()? {
            return Ok(digest);
        }
        let mut summary = Summary::of_folder(folder)?;
        summary.interrupted = !summary.timeline.has_ended;
        let stored: Value = serde_json::to_value(summary)?;
        Ok(serde_json::from_value(stored)?)
    }

    /// `None` if the run has yet to be played. One that was cut short after it broke a promise
    /// stands, since playing it again could hide that.
    pub fn if_finished(folder: &RunFolder) -> Result<Option<Self>> {
        // A kill can leave a history that cannot even be read.
        let digest = folder.read_summary()?.or_else(|| Self::of(folder).ok());
        let has_ended = |digest: &Self| !digest.interrupted && !folder.has_a_torn_summary();
        Ok(digest.filter(|digest| has_ended(digest) || digest.outcome == Outcome::Broken))
    }

    pub fn is_conclusive(&self) -> bool {
        matches!(self.outcome, Outcome::Kept | Outcome::Broken)
    }

    /// A lock that grants nothing has no violation and no slow acquire, and must not look best. But
    /// a run that only lacked contention has timed the lock well enough. An app's acquires are not timed.
    pub fn has_figures(&self) -> bool {
        let lacks_contention =
            matches!(&self.doubts[..], [only] if only.starts_with(NO_CONTENTION));
        let is_timed = !self.properties.contains_key(&Property::Invariant);
        is_timed
            && (self.is_conclusive() || self.outcome == Outcome::Inconclusive && lacks_contention)
    }

    pub(super) fn must_hold(&self) -> impl Iterator<Item = Property> {
        let promised =
            self.properties.iter().filter(|(_, it)| it.promise == Some(Strength::MustHold));
        promised.map(|(property, _)| *property)
    }

    /// Whether something broke, although no promise did.
    pub fn is_allowed(&self) -> bool {
        self.outcome == Outcome::Kept && self.worst_property().is_some()
    }

    pub fn worst_violation(&self) -> Option<(Property, Evidence)> {
        let property = self.worst_property()?;
        Some((property, *self.properties[&property].evidence.first()?))
    }

    /// An error outranks whatever the history shows.
    pub fn violates(&self, property: Property) -> bool {
        self.outcome != Outcome::Error
            && self.properties.get(&property).is_some_and(|it| it.verdict == Verdict::Invalid)
    }

    /// The first that broke its promise, or else the first that was violated.
    pub fn worst_property(&self) -> Option<Property> {
        let violated = self.properties.iter().filter(|(property, _)| self.violates(**property));
        violated.min_by_key(|(_, judgement)| !judgement.is_broken()).map(|(property, _)| *property)
    }

    pub fn latency(&self) -> Option<&Percentiles> {
        self.latency.get("acquire").or(self.latency.get("write"))
    }

    /// Why it was not kept.
    pub fn cause(&self) -> String {
        let judgements = self.properties.iter();
        let causes: Vec<String> = match self.outcome {
            Outcome::Kept => Vec::new(),
            Outcome::Error => self
                .error
                .iter()
                .filter_map(|error| Some(error.lines().next()?.to_owned()))
                .collect(),
            Outcome::Broken => judgements
                .filter(|(_, it)| it.is_broken())
                .map(|(property, it)| {
                    match it
                        .causes
                        .get(&Cause::Lock)
                        .filter(|_| it.promise == Some(Strength::MayBreak))
                    {
                        Some(&own) => format!(
                            "{property} has {} that no fault explains",
                            count(own, "violation")
                        ),
                        None => format!(
                            "{property} must hold, and has {}",
                            count(it.violations, "violation")
                        ),
                    }
                })
                .collect(),
            Outcome::Inconclusive if self.doubts.is_empty() => judgements
                .filter_map(|(property, it)| {
                    Some(format!("{property} is unknown: {}", it.reason.as_ref()?))
                })
                .collect(),
            Outcome::Inconclusive => self.doubts.clone(),
        };
        causes.join("; ")
    }
}
