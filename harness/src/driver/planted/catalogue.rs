//! The small locks by name. A broken one differs from its correct twin by its bug alone.

pub struct SmallLock {
    pub name: &'static str,
    pub help: &'static str,
    pub(super) family: Family,
    pub(super) bug: Option<Bug>,
}

#[derive(Clone, Copy, Eq, PartialEq)]
pub(super) enum Family {
    Simple,
    Counted,
    Queued,
    Quorum,
}

#[derive(Clone, Copy, Eq, PartialEq)]
pub(super) enum Bug {
    TwoStep,
    BlindDelete,
    SilentLoss,
    DoubleCount,
    ZombieWatchdog,
    LostWakeup,
    QueueJump,
    LateGrant,
    SmallQuorum,
    MaxToken,
    FlatReentry,
}

pub static LOCKS: &[SmallLock] = &[
    SmallLock {
        name: "simple",
        help: "A correct SET NX PX lock with a checked release",
        family: Family::Simple,
        bug: None,
    },
    SmallLock {
        name: "simple-reentrant",
        help: "A small, correct lock that counts entries and waits for messages",
        family: Family::Counted,
        bug: None,
    },
    SmallLock {
        name: "simple-fair",
        help: "A small, correct lock with a queue",
        family: Family::Queued,
        bug: None,
    },
    SmallLock {
        name: "simple-redlock",
        help: "A small, correct RedLock with tokens",
        family: Family::Quorum,
        bug: None,
    },
    SmallLock {
        name: "broken-two-step",
        help: "SETNX, then EXPIRE",
        family: Family::Simple,
        bug: Some(Bug::TwoStep),
    },
    SmallLock {
        name: "broken-blind-delete",
        help: "Releases without checking the owner",
        family: Family::Simple,
        bug: Some(Bug::BlindDelete),
    },
    SmallLock {
        name: "broken-silent-loss",
        help: "Moves its deadline on though a renewal failed",
        family: Family::Simple,
        bug: Some(Bug::SilentLoss),
    },
    SmallLock {
        name: "broken-double-count",
        help: "Counts a resent acquire twice",
        family: Family::Counted,
        bug: Some(Bug::DoubleCount),
    },
    SmallLock {
        name: "broken-zombie-watchdog",
        help: "Keeps renewing a cancelled acquire",
        family: Family::Simple,
        bug: Some(Bug::ZombieWatchdog),
    },
    SmallLock {
        name: "broken-lost-wakeup",
        help: "Neither retries after subscribing, nor polls",
        family: Family::Counted,
        bug: Some(Bug::LostWakeup),
    },
    SmallLock {
        name: "broken-queue-jump",
        help: "Lets a newcomer pass the fair queue",
        family: Family::Queued,
        bug: Some(Bug::QueueJump),
    },
    SmallLock {
        name: "broken-late-grant",
        help: "A RedLock that ignores the time that acquiring took",
        family: Family::Quorum,
        bug: Some(Bug::LateGrant),
    },
    SmallLock {
        name: "broken-small-quorum",
        help: "A RedLock that takes a majority of the reachable servers",
        family: Family::Quorum,
        bug: Some(Bug::SmallQuorum),
    },
    SmallLock {
        name: "broken-max-token",
        help: "A RedLock whose tokens lack the write-back",
        family: Family::Quorum,
        bug: Some(Bug::MaxToken),
    },
    SmallLock {
        name: "broken-flat-reentry",
        help: "Frees the lock at an inner release",
        family: Family::Counted,
        bug: Some(Bug::FlatReentry),
    },
];

pub fn named(name: &str) -> Option<&'static SmallLock> {
    LOCKS.iter().find(|lock| lock.name.eq_ignore_ascii_case(name))
}

impl SmallLock {
    pub fn takes_a_majority(&self) -> bool {
        self.family == Family::Quorum
    }

    pub(super) fn has_tokens(&self) -> bool {
        self.takes_a_majority() && matches!(self.bug, None | Some(Bug::MaxToken))
    }
}
