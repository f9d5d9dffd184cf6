//! What the clients do. A workload is one file here and one line below. Its checker is the file of
//! the same name in `checkers/src/workloads/`.

mod clients;
mod definition;

pub use clients::{
    Acquired, Client, Clients, ClosedGate, Held, LockClients, ObjectClients, PAUSE_AFTER_ERROR,
};
pub use definition::{Definition, Words};

use crate::registry::{handle, registry};

registry! {
    WORKLOADS: Definition =
    lock::LOCK,
    read_write::READ_WRITE,
    semaphore::SEMAPHORE,
    expirable_semaphore::EXPIRABLE_SEMAPHORE,
    latch::LATCH,
    atomic_long::ATOMIC_LONG,
    bucket::BUCKET,
    map::MAP,
    cached_map::CACHED_MAP,
    set::SET,
    list::LIST,
    queue::QUEUE,
    delayed_queue::DELAYED_QUEUE,
}

handle!(Workload for Definition, in WORKLOADS, called "workload");

impl Workload {
    pub const LOCK: Self = Self(0);

    /// Whether it is the exclusive lock that `--lock` chooses.
    pub fn is_lock(&self) -> bool {
        *self == Self::LOCK
    }
}

impl Default for Workload {
    fn default() -> Self {
        Self::LOCK
    }
}
