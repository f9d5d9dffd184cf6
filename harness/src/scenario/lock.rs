//! The locks that a run can test: the library's, and small ones with and without a planted bug.

use clap::ValueEnum;
use serde::{Deserialize, Serialize};

use super::Topology;

#[derive(Clone, Copy, Debug, Deserialize, Eq, PartialEq, Serialize, ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum LockKind {
    /// The library's reentrant lock
    Reentrant,
    /// The library's fair lock
    Fair,
    /// The library's MultiLock
    Multi,
    /// The library's RedLock
    Redlock,
    /// A correct SET NX PX lock with a checked release
    Simple,
    /// A small, correct lock that counts entries and waits for messages
    SimpleReentrant,
    /// A small, correct lock with a queue
    SimpleFair,
    /// A small, correct RedLock with tokens
    SimpleRedlock,
    /// SETNX, then EXPIRE
    BrokenTwoStep,
    /// Releases without checking the owner
    BrokenBlindDelete,
    /// Moves its deadline on though a renewal failed
    BrokenSilentLoss,
    /// Counts a resent acquire twice
    BrokenDoubleCount,
    /// Keeps renewing a cancelled acquire
    BrokenZombieWatchdog,
    /// Neither retries after subscribing, nor polls
    BrokenLostWakeup,
    /// Lets a newcomer pass the fair queue
    BrokenQueueJump,
    /// A RedLock that ignores the time that acquiring took
    BrokenLateGrant,
    /// A RedLock that takes a majority of the reachable servers
    BrokenSmallQuorum,
    /// A RedLock whose tokens lack the write-back
    BrokenMaxToken,
    /// Frees the lock at an inner release
    BrokenFlatReentry,
}

/// How a small lock is built. A broken one differs from its correct twin by its mistake alone.
#[derive(Clone, Copy, Eq, PartialEq)]
pub enum Family {
    Simple,
    Counted,
    Queued,
    Quorum,
}

impl LockKind {
    pub const LIBRARY: [Self; 4] = [Self::Reentrant, Self::Fair, Self::Multi, Self::Redlock];

    /// `None` for the library's locks.
    pub fn family(self) -> Option<Family> {
        use LockKind::*;
        Some(match self {
            Reentrant | Fair | Multi | Redlock => return None,
            Simple | BrokenTwoStep | BrokenBlindDelete | BrokenSilentLoss
            | BrokenZombieWatchdog => Family::Simple,
            SimpleReentrant | BrokenDoubleCount | BrokenLostWakeup | BrokenFlatReentry => {
                Family::Counted
            }
            SimpleFair | BrokenQueueJump => Family::Queued,
            SimpleRedlock | BrokenLateGrant | BrokenSmallQuorum | BrokenMaxToken => Family::Quorum,
        })
    }

    pub fn can_wait_for_replicas(self) -> bool {
        self.family().is_none()
    }

    pub fn takes_a_majority(self) -> bool {
        self == Self::Redlock || self.family() == Some(Family::Quorum)
    }

    pub fn default_topology(self) -> Topology {
        match self {
            Self::Reentrant | Self::Fair => Topology::Cluster,
            _ if self.runs_on(Topology::Independent) => Topology::Independent,
            _ => Topology::Standalone,
        }
    }

    pub fn runs_on(self, topology: Topology) -> bool {
        self == Self::Multi || self.takes_a_majority() == (topology == Topology::Independent)
    }
}
