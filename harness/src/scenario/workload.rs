//! What a run's clients use: a lock, or one of the library's other objects.

use std::time::Duration;

use clap::ValueEnum;
use serde::{Deserialize, Serialize};

use super::Nemesis;

/// Of each semaphore.
pub const PERMITS: u32 = 3;
/// How far behind a near cache may be.
pub const STALENESS: Duration = Duration::from_millis(500);

#[derive(Clone, Copy, Debug, Default, Deserialize, Eq, PartialEq, Serialize, ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum WorkloadKind {
    /// An exclusive lock, chosen by --lock
    #[default]
    Lock,
    /// A read-write lock, with downgrades
    ReadWrite,
    /// Permits with no lease
    Semaphore,
    /// Permits with leases
    ExpirableSemaphore,
    /// A countdown latch
    Latch,
    /// A number, with add and compare-and-set
    AtomicLong,
    /// A register, with times to live
    Bucket,
    /// A map, with locks for its keys and reads from replicas
    Map,
    /// A map's near cache
    CachedMap,
    /// A set
    Set,
    /// A list
    List,
    /// A queue, with a blocking take
    Queue,
    /// A queue whose items arrive later
    DelayedQueue,
}

impl WorkloadKind {
    pub fn is_lock(&self) -> bool {
        *self == Self::Lock
    }

    pub fn has_permits(self) -> bool {
        matches!(self, Self::Semaphore | Self::ExpirableSemaphore)
    }

    /// Whether its clients read and write, rather than acquire and release.
    pub fn is_data(self) -> bool {
        !(self.is_lock() || self == Self::ReadWrite || self.has_permits())
    }

    /// Why the fault would test nothing here.
    pub(super) fn rules_out(self, nemesis: Nemesis) -> Option<&'static str> {
        use Nemesis::*;
        match nemesis {
            Cancel | KillWaiter | DelaySubscribe if self.is_data() => {
                Some("it is aimed at an acquire")
            }
            KillHolder | KillWaiter if self == Self::Semaphore => {
                Some("a dead client's permits never return")
            }
            Evict if self.is_data() || self.has_permits() => {
                Some("it evicts only keys that have a lease")
            }
            _ => None,
        }
    }
}
