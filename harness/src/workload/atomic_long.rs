//! A number that clients add to, set and swap.

use lockstorm_protocol::driver::Call;
use rand::RngExt;
use serde_json::json;

use super::definition::{Data, Definition, Operations, Turn};

pub(super) static ATOMIC_LONG: Definition = Definition {
    name: "atomic-long",
    help: "A number, with add and compare-and-set",
    operations: Operations::Data(Data::with(generator)),
    follows_server_clock: false,
    is_safe_with_all_acks: false,
};

fn generator(turn: &mut Turn<'_>) -> Call {
    match turn.percentile {
        ..40 => {
            let amount = turn.rng.random_range(1..=9);
            turn.call("add", amount)
        }
        40..45 => turn.call("write", turn.fresh),
        45..70 => turn.call("cas", json!([turn.seen.as_i64().unwrap_or(0), turn.fresh])),
        _ => turn.call("read", ()),
    }
}
