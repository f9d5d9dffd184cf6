//! A semaphore of three permits, of which a client takes one or two.

use lockstorm_protocol::Share;
use rand::RngExt;

use super::definition::{Definition, Locks, Operations};

pub(super) static SEMAPHORE: Definition = Definition {
    name: "semaphore",
    help: "Permits with no lease",
    operations: Operations::Locks(PERMITS),
    follows_server_clock: false,
    is_safe_with_all_acks: false,
};

pub(super) const PERMITS: Locks = Locks {
    exclusive: Share { mode: None, permits: Some(3) },
    generator: |rng| {
        let permits = Some(1 + u32::from(rng.random_ratio(1, 5)));
        (Share { mode: None, permits }, false)
    },
    guards_a_counter: false,
    has_leases: false,
};
