//! What a check finds.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::causes::Failover;
use crate::evidence::{Cause, Violation};
use crate::history::HarnessNote;
use crate::measures::{Acquires, Errors, FailoverGrants, Latencies};

/// Everything that one history shows.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Report {
    /// A finding for each property that the history can speak to.
    pub properties: BTreeMap<Property, Finding>,
    /// The number of holds that lasted for some time, counted once for each key. For a data
    /// object, the operations that succeeded.
    pub grants: u64,
    /// The successful acquires whose holds ended no later than they began.
    pub empty_holds: u64,
    /// Whether any call on a lock is recorded as having been answered by a server.
    pub reached_a_server: bool,
    /// The grants by process, for a history that the harness recorded.
    pub grants_by_process: BTreeMap<u64, u64>,
    /// Why the history proves nothing. If there are any, no property is valid.
    pub doubts: Vec<String>,
    /// From the first event to the last.
    pub duration: Duration,
    /// The outermost acquires, each counted once.
    pub acquires: Acquires,
    /// How long some client was kept waiting for a lock that nobody held.
    pub unavailable: Duration,
    /// How long each worker, numbered from 0, was granted nothing although it asked for a lock
    /// that nobody held. It is empty unless the history's workers are known.
    pub outages: BTreeMap<u64, Duration>,
    /// How long the run's processes were noted to wait for a processor, added up.
    pub overloaded: Duration,
    /// How long the harness stood still. That time is left out of `unavailable`, and the
    /// operations that it touched out of `latencies`.
    pub stalled: Duration,
    /// The operations that ended in an error.
    pub errors: Errors,
    /// Each promotion of a replica.
    pub failovers: Vec<Failover>,
    /// When the old and the new primary granted, around each failover of a lock's server.
    pub failover_grants: Vec<FailoverGrants>,
    /// How much of `unavailable` was spent on leases that stayed in Redis with no holder.
    pub stranded: Duration,
    /// How long operations took.
    pub latencies: Latencies,
    /// What the harness noted: faults, role changes and stalls. Measurements of overload are left
    /// out, since a busy run has many every second.
    pub notes: Vec<HarnessNote>,
    /// What was passed over while reading.
    pub warnings: Vec<String>,
}

/// Something that should always be so, on any one key.
#[derive(Clone, Copy, Debug, Deserialize, Eq, Hash, Ord, PartialEq, PartialOrd, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Property {
    /// Holds of two processes never overlap.
    Exclusion,
    /// Tokens are unique, and above every token that was handed out before they were asked for.
    Fencing,
    /// Holds begin in the order of their tokens.
    TokenOrder,
    /// A plain counter that is read and written under the lock loses no increment.
    LostUpdates,
    /// Nor does one that refuses a token below the highest that it has seen.
    LostUpdatesFenced,
    /// A valid holder can reenter and release.
    Reentrancy,
    /// No newcomer is granted before a waiter that was already in the queue.
    Fairness,
    /// A free lock does not keep its waiters waiting, and every worker can get one after a fault.
    Liveness,
    /// Once all clients are idle, nothing of a lock stays in Redis.
    Cleanup,
    /// Some order of the operations fits both a [`Model`](crate::Model) and real time.
    Linearizable,
    /// The final read has every acknowledged add, and nothing that was not attempted.
    Set,
    /// A writer overlaps nobody, readers may overlap, and a writer can become a reader.
    ReadWrite,
    /// No more permits are held than there are, and none is minted or lost.
    Semaphore,
    /// The same, and the permits of a dead holder return.
    ExpirableSemaphore,
    /// Nobody passes before the count is zero, and everybody passes after.
    Latch,
    /// A number is linearizable.
    AtomicLong,
    /// A register is linearizable, and its values expire on time.
    Bucket,
    /// Each key of a map is linearizable, and a replica invents nothing.
    Map,
    /// No read is stale for longer than the bound.
    CachedMap,
    /// All reads agree on one order of the appends.
    List,
    /// No item is lost, duplicated or reordered.
    Queue,
    /// Each item arrives once, and never early.
    DelayedQueue,
    /// An app's own check passes.
    Invariant,
}

/// What a history says of one property.
#[derive(Clone, Copy, Debug, Deserialize, Eq, Hash, PartialEq, Serialize)]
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
    /// How often the property was broken.
    pub violations: u64,
    /// The violations by cause. It is empty for one of Jepsen's models.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub causes: BTreeMap<Cause, u64>,
    /// Why the verdict is unknown.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// Counts that are particular to the property, such as the writes that a store `refused`.
    #[serde(flatten)]
    pub figures: BTreeMap<&'static str, u64>,
    /// Up to ten violations, which include the first of each cause. The lock's own come first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub evidence: Vec<Violation>,
}
