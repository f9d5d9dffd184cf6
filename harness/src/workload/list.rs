//! A list that only grows.

use lockstorm_protocol::driver::Call;

use super::definition::{Data, Definition, Operations, Turn};

pub(super) static LIST: Definition = Definition {
    name: "list",
    help: "A list",
    operations: Operations::Data(Data::with(generator)),
    follows_server_clock: false,
    is_safe_with_all_acks: false,
};

fn generator(turn: &mut Turn<'_>) -> Call {
    match turn.percentile {
        ..90 => turn.call("append", turn.fresh),
        _ => turn.call("read", ()),
    }
}
