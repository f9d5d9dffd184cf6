//! What a check finds.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Serialize;

use crate::history::HarnessNote;
use crate::measures::Latencies;

/// Everything that one history shows.
#[derive(Debug)]
#[non_exhaustive]
pub struct Report {
    /// A finding for each property that the history can speak to.
    pub properties: BTreeMap<Property, Finding>,
    /// The number of holds that lasted for some time, counted once for each key.
    pub grants: u64,
    /// Why the history proves nothing. If there are any, no property is valid.
    pub doubts: Vec<String>,
    /// From the first event to the last.
    pub duration: Duration,
    /// How long some client was kept waiting for a lock that nobody held.
    pub unavailable: Duration,
    /// How long operations took.
    pub latencies: Latencies,
    /// What the harness noted: faults, role changes and stalls.
    pub notes: Vec<HarnessNote>,
    /// What was passed over while reading.
    pub warnings: Vec<String>,
}

/// Something that a lock should never do, on any one key.
#[derive(Clone, Copy, Debug, Eq, Hash, Ord, PartialEq, PartialOrd, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Property {
    /// Holds of two processes never overlap.
    Exclusion,
    /// Tokens are unique, and above every token that was handed out before they were asked for.
    Fencing,
    /// Holds begin in the order of their tokens.
    TokenOrder,
}

/// What a history says of one property.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Verdict {
    /// No violation, in a history that could have shown one.
    Valid,
    /// At least one certain violation.
    Invalid,
    /// No violation, but the history proves nothing.
    Unknown,
}

display_as_serialized!(Property, Verdict);

/// A verdict with its grounds.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Finding {
    /// The verdict.
    pub verdict: Verdict,
    /// How many grants broke the property.
    pub violations: u64,
    /// Why the verdict is unknown.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// The first ten violations.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub evidence: Vec<Violation>,
}

/// Two successful acquires of one key that cannot both be right.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Violation {
    /// The key.
    pub key: String,
    /// The acquire that completed first.
    pub earlier: Grant,
    /// The acquire that broke the property.
    pub later: Grant,
    /// For exclusion, the nanoseconds for which both held the key, within the history.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub overlap: Option<u64>,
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
