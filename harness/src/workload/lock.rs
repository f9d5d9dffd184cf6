//! An exclusive lock, under which each holder increments a counter.

use lockstorm_protocol::Share;

use super::definition::{Definition, Locks, Operations};

const WHOLE: Share = Share { mode: None, permits: None };

pub(super) static LOCK: Definition = Definition {
    name: "lock",
    help: "An exclusive lock, chosen by --lock",
    operations: Operations::Locks(Locks {
        exclusive: WHOLE,
        generator: |_| (WHOLE, false),
        guards_a_counter: true,
        has_leases: true,
    }),
    follows_server_clock: true,
    is_safe_with_all_acks: true,
};
