//! What a driver says of itself in its answer to `init`.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::driver::WAITER_TIMEOUT;

macro_rules! capabilities {
    ($($(#[$doc:meta])+ $variant:ident = $name:literal,)+) => {
        /// Something that a lock can do. A run asks for, and checks, only what is declared.
        #[derive(Clone, Copy, Debug, Eq, PartialEq)]
        #[non_exhaustive]
        pub enum Capability {
            $($(#[$doc])+ $variant,)+
        }

        impl Capability {
            const NAMES: &[&str] = &[$($name),+];

            /// Its name in JSON.
            #[must_use]
            pub fn as_str(self) -> &'static str {
                Self::NAMES[self as usize]
            }
        }
    };
}

capabilities! {
    /// It grants a holder's further acquires, and counts its releases.
    Reentrant = "reentrant",
    /// Each grant has a fencing token.
    Tokens = "tokens",
    /// Each grant and renewal says how long it may be trusted.
    Deadline = "deadline",
    /// It renews a lease for as long as the lock is held.
    Renew = "renew",
    /// It can give up an acquire that is under way.
    Cancel = "cancel",
    /// It serves waiters in order.
    Fair = "fair",
    /// It can wait for replicas to acknowledge a grant.
    ReplicaAcks = "replica-acks",
    /// It never subscribes to a channel.
    NoSubscribe = "no-subscribe",
    /// It runs no Lua.
    NoScripts = "no-scripts",
    /// It finds a new primary by itself while the old one is silent.
    FollowsFailover = "follows-failover",
    /// On independent servers, an acquire does not block on one that is silent.
    SkipsSilentServers = "skips-silent-servers",
    /// Left as it comes, it keeps exclusion and the order of its tokens through any failover.
    SurvivesFailover = "survives-failover",
    /// A holder can ask for its lease to last longer.
    Extend = "extend",
    /// A release that ended in an error can be called again.
    ReleaseAgain = "release-again",
    /// One process can keep an old handle while it takes the lock through a new one.
    ReleaseStale = "release-stale",
    /// Its runtime is slow at first, so the lock is used for a while before a run begins.
    WarmUp = "warm-up",
    /// It blocks while it serves a request, so each client needs a process of its own.
    OneClientAtATime = "one-client-at-a-time",
    /// Its library does not say whether a release worked, so `ok` means only that it returned.
    UnconfirmedRelease = "unconfirmed-release",
    /// It can wait only for whole seconds.
    WaitsInSeconds = "waits-in-seconds",
    /// It turns a wait into a number of tries, so it may give up early or late.
    WaitsInTries = "waits-in-tries",
    /// It cannot put a limit on a wait, so it is only ever asked for one try.
    WaitsWithoutLimit = "waits-without-limit",
    /// It serves the workload `read-write`.
    ReadWrite = "read-write",
    /// It can turn a write lock into a read lock.
    Downgrade = "downgrade",
    /// It serves the workload `semaphore`.
    Semaphore = "semaphore",
    /// It serves the workload `expirable-semaphore`.
    ExpirableSemaphore = "expirable-semaphore",
}

/// What a driver says of itself in its answer to `init`.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Introduction {
    /// The names of its capabilities.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub capabilities: Vec<String>,
    /// Patterns, as for Redis's `KEYS`, of the keys that are meant to outlive a lock.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub permanent_keys: Vec<String>,
    /// The name and version of the library under test.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub library_version: Option<String>,
}

impl Introduction {
    /// Declares these capabilities, and these patterns of permanent keys.
    #[must_use]
    pub fn new(capabilities: &[Capability], permanent_keys: &[&str]) -> Self {
        Self {
            capabilities: capabilities.iter().map(|it| it.as_str().to_owned()).collect(),
            permanent_keys: permanent_keys.iter().map(|&pattern| pattern.to_owned()).collect(),
            library_version: None,
        }
    }

    /// Names the library under test.
    #[must_use]
    pub fn library_version(self, name_and_version: impl Into<String>) -> Self {
        Self { library_version: Some(name_and_version.into()), ..self }
    }

    /// Whether it has this capability.
    #[must_use]
    pub fn declares(&self, capability: Capability) -> bool {
        self.capabilities.iter().any(|declared| declared == capability.as_str())
    }

    /// Describes the first unknown capability. A misspelt one would switch its checks off.
    #[doc(hidden)]
    #[must_use]
    pub fn unknown_capabilities(&self) -> Option<String> {
        let unknown =
            self.capabilities.iter().find(|it| !Capability::NAMES.contains(&it.as_str()))?;
        Some(format!("the capability {unknown:.80?} is none of {}", Capability::NAMES.join(", ")))
    }

    /// Whether it serves the workload that `init` named. A driver that knows of no workloads would
    /// take any for a plain lock, so it has to declare the capability of that name.
    #[doc(hidden)]
    #[must_use]
    pub fn serves(&self, workload: &str) -> bool {
        workload == "lock" || self.capabilities.iter().any(|declared| declared == workload)
    }

    /// The `wait_ms` that asks it to wait this long, rounded up to what it can count.
    #[doc(hidden)]
    #[must_use]
    pub fn wait_ms(&self, wait: Duration) -> u64 {
        let unit = if self.declares(Capability::WaitsInSeconds) { 1000 } else { 1 };
        (wait.as_millis() as u64).div_ceil(unit).saturating_mul(unit)
    }

    /// How long dead waiters may hold up its queue.
    #[doc(hidden)]
    #[must_use]
    pub fn waiter_timeout(&self) -> Duration {
        if self.declares(Capability::Fair) { WAITER_TIMEOUT } else { Duration::ZERO }
    }
}
