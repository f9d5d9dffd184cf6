//! The few events that prove a violation.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::history::{EventRef, NodeSet};

const LONGEST_QUOTE: usize = 200;
pub(crate) const WAS_CANCELLED: &str = "had its acquire cancelled";

/// One breach of a property. Times are the history's nanoseconds.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Violation {
    /// The same in every check of this history.
    pub id: String,
    /// How the property was broken.
    pub kind: Kind,
    /// What explains it. A violation of one of Jepsen's models has none, nor has an app's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cause: Option<Cause>,
    /// The key; empty if the history has none.
    pub key: String,
    /// When it happened. Jepsen's histories are judged by their order, and have no time here.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub time: Option<u64>,
    /// The events that prove it, in the history's order.
    pub events: Vec<Exhibit>,
    /// The fault that caused it, or that was in force when a stuck or leaked key was last taken.
    /// For any other violation, the latest fault that had begun by then.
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
    /// A holder claimed to have renewed a lock that a rival had been granted since.
    FalseRenewal,
    /// A holder's release failed with an error, although there had been no fault.
    ReleaseFailed,
    /// A worker could not get a fresh key, or its calls kept failing with no fault in force.
    NoProgress,
    /// An app's own check found its data invalid.
    CheckFailed,
}

/// What explains a violation.
#[derive(Clone, Copy, Debug, Deserialize, Eq, Hash, Ord, PartialEq, PartialOrd, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Cause {
    /// The key's primary changed.
    Failover,
    /// A server restarted without its data.
    DataLoss,
    /// A server evicted keys.
    Eviction,
    /// A server's clock jumped.
    Clock,
    /// A fault, or the user's choice of hold, kept a holder working after its lease.
    Overrun,
    /// A holder knew no deadline, and a fault kept it from renewing.
    NoDeadline,
    /// The processes concerned were kept from the processor.
    Overload,
    /// Nothing that was observed: the defect is the lock's, or the object's, own.
    Lock,
}

display_as_serialized!(Kind, Cause);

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
    #[serde(skip)]
    pub(crate) servers: NodeSet,
}

impl EventRef {
    pub(crate) fn cite(self, what: impl Into<String>) -> Exhibit {
        let Self { line, time, process } = self;
        Exhibit { line, time: Some(time), process: Some(process), what: what.into() }
    }
}

impl Grant {
    pub(crate) fn cite(self) -> Exhibit {
        let mark = EventRef { line: self.line, time: self.granted, process: self.process };
        match self.token {
            Some(token) => mark.cite(format!("was granted the lock, with token {token}")),
            None => mark.cite("was granted the lock"),
        }
    }
}

impl Violation {
    /// Whether a stuck or leaked key was last taken by an acquire that was cancelled.
    #[must_use]
    pub fn follows_a_cancel(&self) -> bool {
        self.events.iter().any(|event| event.what == WAS_CANCELLED)
    }

    /// The violation's time is that of the last of `events`.
    pub(crate) fn new(kind: Kind, key: &str, events: impl IntoIterator<Item = Exhibit>) -> Self {
        let mut events = Vec::from_iter(events);
        events.sort_by_key(|event| event.line);
        let last = events.last();
        let time = last.and_then(|last| last.time);
        let process = last.and_then(|last| last.process).map(|process| format!(":p{process}"));
        let moment = time.map(|time| format!("@{time}"));
        Self {
            id: format!("{key}{}{}", process.unwrap_or_default(), moment.unwrap_or_default()),
            kind,
            cause: None,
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

/// A value as JSON, shortened to fit a message.
pub(crate) fn quote(value: &Value) -> String {
    let text = value.to_string();
    match text.char_indices().nth(LONGEST_QUOTE) {
        Some((end, _)) => format!("{}...", &text[..end]),
        None => text,
    }
}
