//! A countdown latch that is set again and again.

use lockstorm_protocol::driver::Call;
use rand::RngExt;

use super::definition::{Data, Definition, Operations, Turn};

pub(super) static LATCH: Definition = Definition {
    name: "latch",
    help: "A countdown latch",
    operations: Operations::Data(Data::with(generator)),
    follows_server_clock: false,
    is_safe_with_all_acks: false,
};

fn generator(turn: &mut Turn<'_>) -> Call {
    match turn.percentile {
        ..15 => {
            let count = turn.rng.random_range(1..=4);
            turn.call("set", count)
        }
        15..60 => turn.call("count-down", ()),
        60..80 => turn.blocking_call("await"),
        _ => turn.call("read", ()),
    }
}
