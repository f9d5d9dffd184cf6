//! A map of two keys, each of which is a register in the history.

use lockstorm_protocol::driver::Call;
use serde_json::json;

use super::definition::{Data, Definition, Operations, Turn};

pub(super) static MAP: Definition = Definition {
    name: "map",
    help: "A map, with locks for its keys and reads from replicas",
    operations: Operations::Data(Data { keys, ..Data::with(generator) }),
    follows_server_clock: false,
    is_safe_with_all_acks: false,
};

fn generator(turn: &mut Turn<'_>) -> Call {
    match turn.percentile {
        ..5 => turn.call("locked-write", turn.fresh),
        5..15 => turn.call("replica-read", ()),
        15..20 => turn.call("write", ()),
        20..30 => turn.call("write", turn.fresh),
        30..55 => turn.call("cas", json!([turn.seen, turn.fresh])),
        _ => turn.call("read", ()),
    }
}

pub(super) fn keys(map: &str) -> Vec<String> {
    vec![format!("{map}/x"), format!("{map}/y")]
}
