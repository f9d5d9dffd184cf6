//! A map that every worker reads through a near cache of its own.

use std::time::Duration;

use lockstorm_protocol::driver::Call;

use super::definition::{Data, Definition, Operations, Turn};
use super::map;

pub(super) static CACHED_MAP: Definition = Definition {
    name: "cached-map",
    help: "A map's near cache",
    operations: Operations::Data(Data {
        keys: map::keys,
        // A cache needs no search, and must live for long enough to become too stale.
        operations_per_object: 3000,
        staleness: Some(Duration::from_millis(500)),
        ..Data::with(generator)
    }),
    follows_server_clock: false,
    is_safe_with_all_acks: false,
};

fn generator(turn: &mut Turn<'_>) -> Call {
    match turn.percentile {
        ..20 if turn.key_index == 0 => turn.call("write", turn.fresh),
        // The caches get no message of a write to the other key, as if each one were missed.
        ..20 => turn.call("silent-write", turn.fresh),
        _ => turn.call("read", ()),
    }
}
