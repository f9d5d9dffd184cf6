//! A semaphore whose permits come back when their holder's lease ends.

use super::definition::{Definition, Locks, Operations};
use super::semaphore::PERMITS;

pub(super) static EXPIRABLE_SEMAPHORE: Definition = Definition {
    name: "expirable-semaphore",
    help: "Permits with leases",
    operations: Operations::Locks(Locks { has_leases: true, ..PERMITS }),
    follows_server_clock: true,
    is_safe_with_all_acks: false,
};
