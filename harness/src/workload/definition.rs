//! What a workload declares. No field has a default, so a new workload cannot leave one out.

use std::time::Duration;

use lockstorm_protocol::Share;
use lockstorm_protocol::driver::Call;
use rand::rngs::StdRng;
use serde_json::Value;

/// An object that has seen about this many operations is replaced, so that a search can decide it.
const SEARCHABLE_OPERATIONS: u64 = 200;
const WAIT_MS: u64 = 20;

pub struct Definition {
    pub(super) name: &'static str,
    pub(super) help: &'static str,
    pub(super) operations: Operations,
    /// Whether a jump of the server's clock can break its own property.
    pub follows_server_clock: bool,
    /// Whether its own property survives a failover when every replica acknowledges each write. It
    /// does not if clients also read, or use up, what only the old primary has.
    pub is_safe_with_all_acks: bool,
}

pub(super) enum Operations {
    /// Clients acquire and release.
    Locks(Locks),
    /// Clients read and write.
    Data(Data),
}

pub(super) struct Locks {
    /// The share that keeps every other client out.
    pub(super) exclusive: Share,
    /// Returns the share to acquire next, and whether to downgrade it afterwards.
    pub(super) generator: fn(&mut StdRng) -> (Share, bool),
    /// Whether a holder reads and writes a counter, which only an exclusive holder can.
    pub(super) guards_a_counter: bool,
    /// Whether what a dead client held comes free by itself.
    pub(super) has_leases: bool,
}

pub(super) struct Data {
    /// Returns an object's keys in the history.
    pub(super) keys: fn(&str) -> Vec<String>,
    pub(super) generator: fn(&mut Turn<'_>) -> Call,
    pub(super) operations_per_object: u64,
    pub(super) final_read: FinalRead,
    /// How long a read may be behind, if the object is a cache.
    pub(super) staleness: Option<Duration>,
}

/// How an object is read to its end.
#[derive(Clone, Copy)]
pub(super) enum FinalRead {
    /// One call returns all of it.
    Once(&'static str),
    /// `take` is called until it returns null, once the call `pending`, if any, returns zero.
    Drain { take: &'static str, pending: Option<&'static str> },
}

/// What a generator chooses a client's next operation from.
pub(super) struct Turn<'a> {
    pub(super) key: &'a str,
    /// The index of `key` among the object's keys.
    pub(super) key_index: usize,
    /// A random number below 100.
    pub(super) percentile: u32,
    /// A value that no client has used.
    pub(super) fresh: i64,
    /// The register's value, as this client last knew it.
    pub(super) seen: &'a Value,
    pub(super) rng: &'a mut StdRng,
}

impl Turn<'_> {
    pub(super) fn call(&self, f: &'static str, argument: impl Into<Value>) -> Call {
        Call::new(f, self.key, argument)
    }

    pub(super) fn blocking_call(&self, f: &'static str) -> Call {
        Call { wait_ms: WAIT_MS, ..self.call(f, ()) }
    }
}

impl Data {
    /// Describes an object that has one key and no cache, and that one `read` returns whole.
    pub(super) const fn with(generator: fn(&mut Turn<'_>) -> Call) -> Self {
        Self {
            keys: |object| vec![object.to_owned()],
            generator,
            operations_per_object: SEARCHABLE_OPERATIONS,
            final_read: FinalRead::Once("read"),
            staleness: None,
        }
    }
}

/// How a fault's description speaks of what its target was doing. A key's name follows the last
/// three.
pub struct Words {
    pub held_any: &'static str,
    pub held: &'static str,
    pub acquired: &'static str,
    pub acquire_of: &'static str,
}

impl Definition {
    pub(super) fn name(&self) -> &'static str {
        self.name
    }

    pub(super) fn help(&self) -> &'static str {
        self.help
    }

    pub fn is_data(&self) -> bool {
        matches!(self.operations, Operations::Data(_))
    }

    /// What a client of a lock or a semaphore asks for to keep everybody else out.
    pub fn exclusive_share(&self) -> Option<Share> {
        match &self.operations {
            Operations::Locks(locks) => Some(locks.exclusive),
            Operations::Data(_) => None,
        }
    }

    /// The size of each semaphore.
    pub fn permits(&self) -> Option<u32> {
        self.exclusive_share()?.permits
    }

    pub fn staleness(&self) -> Option<Duration> {
        match &self.operations {
            Operations::Locks(_) => None,
            Operations::Data(data) => data.staleness,
        }
    }

    /// Whether a hold is a key with a time to live, which is gone once nobody holds it.
    pub fn has_lock_keys(&self) -> bool {
        !self.is_data() && self.permits().is_none()
    }

    pub fn survives_dead_clients(&self) -> bool {
        !matches!(self.operations, Operations::Locks(Locks { has_leases: false, .. }))
    }

    pub fn words(&self) -> Words {
        match self.operations {
            Operations::Locks(_) => Words {
                held_any: "held a lock",
                held: "held key",
                acquired: "acquired key",
                acquire_of: "acquire of key",
            },
            Operations::Data(_) => Words {
                held_any: "used an object",
                held: "used objects tagged",
                acquired: "used objects tagged",
                acquire_of: "operation on an object tagged",
            },
        }
    }
}
