//! A read-write lock. Most clients read, and half of the writers downgrade.

use lockstorm_protocol::{Mode, Share};
use rand::RngExt;
use rand::rngs::StdRng;

use super::definition::{Definition, Locks, Operations};

pub(super) static READ_WRITE: Definition = Definition {
    name: "read-write",
    help: "A read-write lock, with downgrades",
    operations: Operations::Locks(Locks {
        exclusive: Share { mode: Some(Mode::Write), permits: None },
        generator,
        guards_a_counter: false,
        has_leases: true,
    }),
    follows_server_clock: true,
    is_safe_with_all_acks: true,
};

fn generator(rng: &mut StdRng) -> (Share, bool) {
    let mode = if rng.random_ratio(7, 10) { Mode::Read } else { Mode::Write };
    (Share { mode: Some(mode), permits: None }, mode == Mode::Write && rng.random())
}
