//! The few events that prove a violation.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::history::HarnessNote;
use crate::report::{Finding, Property, Verdict};

const VIOLATIONS_KEPT: usize = 10;

/// One breach of a property. Times are the history's nanoseconds.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Violation {
    /// The same in every check of this history.
    pub id: String,
    /// How the property was broken.
    pub kind: Kind,
    /// The key; empty if the history has none.
    pub key: String,
    /// When it happened. Jepsen's histories are judged by their order, and have no time here.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub time: Option<u64>,
    /// The events that prove it, in the history's order.
    pub events: Vec<Exhibit>,
    /// The latest fault that had begun by then.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fault: Option<FaultContext>,
    /// Of two acquires that cannot both be right, the one that completed first.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub earlier: Option<Grant>,
    /// The other of the two.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub later: Option<Grant>,
    /// For exclusion, how long both held the key, within the history.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub overlap: Option<u64>,
    /// For liveness, how long clients waited for a key that was known to be free.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub waited: Option<u64>,
}

/// The ways in which properties break.
#[derive(Clone, Copy, Debug, Deserialize, Eq, Hash, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Kind {
    /// Two leases were valid at once: the lock, or Redis under it, is at fault.
    TwoLeases,
    /// A holder worked on after its lease: only the store can stop that.
    Overran,
    /// A holder had no deadline, so the history cannot tell those two apart.
    NoDeadline,
    /// Two processes were given one token.
    RepeatedToken,
    /// A token was below an earlier one.
    TokenWentBack,
    /// A holder's reentry was answered `busy`.
    ReentryRefused,
    /// A holder's release was answered `not-owner`.
    ReleaseRefused,
    /// A newcomer passed a waiter.
    Overtaken,
    /// Nobody was granted a free lock.
    Stuck,
    /// Something was left in Redis.
    Residue,
    /// No order of the operations before it lets an operation have its result.
    Impossible,
    /// An acknowledged add is missing.
    LostAdd,
    /// An element was read that nobody added.
    Unexpected,
    /// A writer held a lock together with somebody else.
    WriterOverlaps,
    /// A reader was refused, although only readers held or wanted the lock.
    ReaderRefused,
    /// A writer was refused its own lock's read side.
    DowngradeRefused,
    /// More permits were held than there are.
    TooManyHolders,
    /// More permits were available than there are.
    PermitMinted,
    /// Permits never came back.
    PermitLost,
    /// A value was read for too long after it had been replaced, or had expired.
    StaleRead,
    /// Two reads disagree on the order.
    Diverged,
    /// An element came twice.
    Duplicate,
    /// An element passed one that was added before it.
    Reordered,
    /// An element arrived before its delay was over.
    Early,
}

display_as_serialized!(Kind);

/// One event of a proof.
#[derive(Clone, Debug, Eq, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Exhibit {
    /// Its line, counted from 1.
    pub line: u64,
    /// Its time, in a Lockstorm history.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub time: Option<u64>,
    /// Its client; none for the harness.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub process: Option<u64>,
    /// What the client or the harness did, such as "was granted the lock".
    pub what: String,
}

/// A fault near a violation. It need not be the cause.
#[derive(Clone, Debug, Eq, PartialEq, Serialize)]
#[non_exhaustive]
pub struct FaultContext {
    /// Such as "partition".
    pub name: String,
    /// The line of its start.
    pub line: u64,
    /// Whether it had yet to stop.
    pub in_force: bool,
}

/// One successful acquire. Times are the history's nanoseconds.
#[derive(Clone, Copy, Debug, Eq, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Grant {
    /// Who acquired.
    pub process: u64,
    /// The line of the `ok` event, counted from 1.
    pub line: u64,
    /// When the acquire was invoked.
    pub invoked: u64,
    /// When it completed.
    pub granted: u64,
    /// When the hold ended. Given for exclusion only, and only if it ever ends.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ended: Option<u64>,
    /// Its fencing token.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub token: Option<u64>,
}

/// Where a client's event stands in a history.
#[derive(Clone, Copy)]
pub(crate) struct Mark {
    pub(crate) line: u64,
    pub(crate) time: u64,
    pub(crate) process: u64,
}

impl Mark {
    pub(crate) fn cite(self, what: impl Into<String>) -> Exhibit {
        let Self { line, time, process } = self;
        Exhibit { line, time: Some(time), process: Some(process), what: what.into() }
    }
}

impl Grant {
    pub(crate) fn cite(self) -> Exhibit {
        let mark = Mark { line: self.line, time: self.granted, process: self.process };
        match self.token {
            Some(token) => mark.cite(format!("was granted the lock, with token {token}")),
            None => mark.cite("was granted the lock"),
        }
    }
}

impl Violation {
    /// It happened at the last of `events`.
    pub(crate) fn new(kind: Kind, key: &str, events: impl IntoIterator<Item = Exhibit>) -> Self {
        let mut events = Vec::from_iter(events);
        events.sort_by_key(|event| event.line);
        let last = events.last();
        let time = last.and_then(|last| last.time);
        let culprit = last.and_then(|last| last.process).map(|process| format!(":p{process}"));
        let moment = time.map(|time| format!("@{time}"));
        Self {
            id: format!("{key}{}{}", culprit.unwrap_or_default(), moment.unwrap_or_default()),
            kind,
            key: key.to_owned(),
            time,
            events,
            fault: None,
            earlier: None,
            later: None,
            overlap: None,
            waited: None,
        }
    }

    pub(crate) fn between(kind: Kind, key: &str, earlier: Grant, later: Grant) -> Self {
        let plain = Self::new(kind, key, [earlier.cite(), later.cite()]);
        Self { earlier: Some(earlier), later: Some(later), ..plain }
    }
}

/// Counts every violation of one property, and keeps the first few.
#[derive(Default)]
pub(crate) struct Tally {
    pub(crate) count: u64,
    pub(crate) evidence: Vec<Violation>,
    pub(crate) figures: BTreeMap<&'static str, u64>,
    /// Why the lack of a violation proves nothing.
    pub(crate) doubt: Option<String>,
}

impl Tally {
    pub(crate) fn add(&mut self, violation: impl FnOnce() -> Violation) {
        self.count += 1;
        if self.evidence.len() < VIOLATIONS_KEPT {
            self.evidence.push(violation());
        }
    }

    /// `doubts` are those on the history as a whole.
    pub(crate) fn judge(
        mut self,
        property: Property,
        doubts: &[String],
        notes: &[HarnessNote],
    ) -> Finding {
        for index in 0..self.evidence.len() {
            let (before, [violation, ..]) = self.evidence.split_at_mut(index) else { break };
            let id = format!("{property}:{}", violation.id);
            let is_taken = before.iter().any(|other| other.id == id);
            violation.id = if is_taken { format!("{id}#{}", index + 1) } else { id };
            violation.fault = violation.time.and_then(|time| fault_at(notes, time));
        }
        let (verdict, reason) = match (self.count, doubts, self.doubt) {
            (1.., ..) => (Verdict::Invalid, None),
            (0, [], None) => (Verdict::Valid, None),
            (0, [], doubt) => (Verdict::Unknown, doubt),
            (0, ..) => (Verdict::Unknown, Some(doubts.join("; "))),
        };
        let Self { count: violations, figures, evidence, .. } = self;
        Finding { verdict, violations, reason, figures, evidence }
    }
}

fn fault_at(notes: &[HarnessNote], time: u64) -> Option<FaultContext> {
    let mut in_force = true;
    for note in notes[..notes.partition_point(|note| note.time <= time)].iter().rev() {
        in_force &= note.stopped().is_none();
        if let Some(name) = note.started() {
            return Some(FaultContext { name: name.to_owned(), line: note.line, in_force });
        }
    }
    None
}
