//! A register whose values may have a time to live.

use lockstorm_protocol::driver::Call;
use rand::RngExt;
use serde_json::json;

use super::definition::{Data, Definition, Operations, Turn};

pub(super) static BUCKET: Definition = Definition {
    name: "bucket",
    help: "A register, with times to live",
    operations: Operations::Data(Data::with(generator)),
    follows_server_clock: true,
    is_safe_with_all_acks: false,
};

fn generator(turn: &mut Turn<'_>) -> Call {
    match turn.percentile {
        ..15 => {
            let nanos = turn.rng.random_range(3..30_u64) * 1_000_000;
            turn.call("write-for", json!([turn.fresh, nanos]))
        }
        15..20 => turn.call("write", ()),
        20..30 => turn.call("write", turn.fresh),
        30..55 => turn.call("cas", json!([turn.seen, turn.fresh])),
        _ => turn.call("read", ()),
    }
}
