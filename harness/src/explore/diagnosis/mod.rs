//! Names what a schedule showed. A diagnosis follows from the history and from what each command
//! did in Redis, and never from a library's name or habits.

mod kinds;
mod liveness;
mod mild;
mod overlaps;
mod ownership;

use std::time::Duration;

use anyhow::Result;
pub use kinds::{Kind, Severity};
use lockstorm_checkers::{Grant, Property};
use serde::{Deserialize, Serialize};

use super::lane::Played;
use super::life::Life;
use super::schedule::{Fault, Phase, Point, Schedule};
use super::subject::Subject;
use super::trace::{Sent, Trace};
use crate::text::plain;

#[derive(Clone, Deserialize, Serialize)]
pub struct Diagnosis {
    pub kind: Kind,
    pub severity: Severity,
    pub operation: String,
    pub command: Option<String>,
    pub title: String,
    /// What tells it from another root of its kind.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub place: String,
    #[serde(skip)]
    pub proof: Proof,
    /// By when it had shown.
    #[serde(skip)]
    pub time: u64,
    /// The command that did the harm, by when it came, and what was wrong with it.
    #[serde(skip)]
    pub culprit: Option<(u64, String)>,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Proof {
    /// No slow machine can make it up.
    Certain,
    /// It counts once it has been seen again.
    #[default]
    Repeated,
    /// It rests on what a client did not do, so it also needs a machine that let the client run.
    Silence,
}

impl Proof {
    /// Whether it holds although the harness or a worker was kept from the processor for `lag`.
    pub fn stands(self, lag: Duration, lease: Duration) -> bool {
        match self {
            Self::Certain => true,
            Self::Repeated => lag < lease,
            Self::Silence => lag < lease / 5,
        }
    }
}

struct Case<'a> {
    trace: &'a Trace,
    subject: &'a Subject,
    life: &'a Life,
    aim: Option<(&'a Point, Fault)>,
}

impl Diagnosis {
    pub fn has_the_root_of(&self, other: &Self) -> bool {
        (self.kind, &self.place) == (other.kind, &other.place)
    }

    /// Whether `other` explains this one too.
    pub fn is_part_of(&self, other: &Self) -> bool {
        self.has_the_root_of(other) || self.kind.is_part_of().contains(&other.kind)
    }

    fn proved(self, proof: Proof) -> Self {
        Self { proof, ..self }
    }

    fn at(self, place: impl Into<String>) -> Self {
        Self { place: plain(&place.into()), ..self }
    }

    fn of(self, phase: Phase) -> Self {
        Self { operation: phase.operation().to_owned(), ..self }
    }

    fn by(self, sent: &Sent, remark: &str) -> Self {
        let (command, culprit) = (Some(plain(&sent.name)), Some((sent.arrived, remark.to_owned())));
        Self { command, culprit, ..self.of(sent.phase) }
    }
}

/// Returns at most one finding of `safety`, since the first breach explains the later ones.
pub fn diagnose(
    played: &Played,
    schedule: &Schedule,
    subject: &Subject,
    life: &Life,
) -> Result<Vec<Diagnosis>> {
    if played.history.is_empty() {
        return Ok(Vec::new());
    }
    let case = Case { trace: &played.trace, subject, life, aim: schedule.aim() };
    let mut found = Vec::from_iter(case.breach_of_ownership());
    found.extend(case.retaken_lock().or_else(|| case.false_extension()));
    let report = lockstorm_checkers::check(&played.history[..])?;
    let evidence = |property| {
        let mut all = Vec::from_iter(
            report.properties.get(&property).into_iter().flat_map(|it| &it.evidence),
        );
        all.sort_by_key(|it| it.time);
        all
    };
    let overlaps = evidence(Property::Exclusion).into_iter();
    found.extend(
        overlaps.filter(|it| !case.follows_a_refused_extend(it)).map(|it| case.overlap(it)),
    );
    found.extend(case.late_grant());
    if let Some(violation) =
        [Property::Fencing, Property::TokenOrder].into_iter().flat_map(evidence).next()
    {
        let title = "a fencing token is not above the one before it";
        found.push(
            case.finding(Kind::BadToken, violation.time.unwrap_or(u64::MAX), title)
                .proved(Proof::Certain),
        );
    }
    // A waiter that a fault has held up may have lost its place.
    let keeps_its_place = case.aim.is_none_or(|(_, fault)| fault == Fault::Interleave);
    if let Some(violation) = evidence(Property::Fairness).first().filter(|_| keeps_its_place) {
        let title = "the lock is not fair: a newcomer is granted ahead of a waiter in the queue";
        found.push(
            case.finding(Kind::Overtaken, violation.time.unwrap_or(u64::MAX), title)
                .proved(Proof::Silence),
        );
    }
    found.extend(played.trace.symptoms.iter().map(|(time, symptom)| case.symptom(*time, symptom)));
    found.extend(case.mild_findings());
    let mut kept = Vec::<Diagnosis>::new();
    for diagnosis in found {
        let is_unsafe = |it: &Diagnosis| it.severity == Severity::Safety;
        if !kept.iter().any(|it| {
            it.has_the_root_of(&diagnosis)
                || is_unsafe(it) && diagnosis.severity != Severity::Liveness
        }) {
            kept.push(diagnosis);
        }
    }
    Ok(kept)
}

impl Case<'_> {
    /// It is about the command that the fault met, until it is said to be about another.
    fn finding(&self, kind: Kind, time: u64, title: impl AsRef<str>) -> Diagnosis {
        let phase = self.aim.map_or(Phase::Acquire, |(point, _)| point.phase);
        Diagnosis {
            kind,
            severity: kind.severity(),
            operation: phase.operation().to_owned(),
            command: self.aim.map(|(point, _)| plain(&point.command)),
            title: plain(title.as_ref()),
            place: String::new(),
            proof: Proof::Repeated,
            time,
            culprit: None,
        }
    }

    fn fault(&self) -> Option<Fault> {
        self.aim.map(|(_, fault)| fault)
    }

    fn writes_the_lock(&self, sent: &Sent) -> bool {
        self.life.is_written_by(&self.trace.names, sent)
    }

    fn call_of(&self, grant: &Grant) -> Option<usize> {
        self.trace
            .calls
            .iter()
            .rposition(|it| it.process == grant.process && it.invoked <= grant.invoked)
    }

    /// The command before `sent` in its operation, on its server, if that ran before `time`.
    fn earlier_look(&self, sent: &Sent, time: u64) -> Option<&Sent> {
        self.trace.commands.iter().rfind(|it| {
            let is_of_the_operation =
                (it.worker, it.node, it.call) == (sent.worker, sent.node, sent.call);
            // An earlier try of the same command, or an earlier renewal, is no part of this one.
            let is_apart = it.shape == sent.shape || it.failed || sent.call.is_none() && it.wrote();
            is_of_the_operation && it.arrived < sent.arrived && it.ran_before(time) && !is_apart
        })
    }

    /// The first command that ran although its client heard nothing, and its later copy.
    fn resent(&self) -> Option<(&Sent, &Sent)> {
        let is_lost = |it: &&Sent| it.is_aimed_at && it.wrote();
        self.trace.commands.iter().filter(is_lost).find_map(|first| {
            let is_a_copy = |it: &&Sent| {
                (it.node, it.call) == (first.node, first.call)
                    && it.words == first.words
                    && it.ran > first.ran
            };
            Some((
                first,
                self.trace.commands.iter().find(is_a_copy).filter(|_| first.call.is_some())?,
            ))
        })
    }
}

/// Counts the servers that had one of these commands.
fn servers<'a>(commands: impl Iterator<Item = &'a Sent>) -> usize {
    crate::text::distinct(commands.map(|sent| sent.node)).len()
}
