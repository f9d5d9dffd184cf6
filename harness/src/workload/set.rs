//! A set that only grows, and is read once at the end.

use lockstorm_protocol::driver::Call;

use super::definition::{Data, Definition, Operations, Turn};

pub(super) static SET: Definition = Definition {
    name: "set",
    help: "A set",
    operations: Operations::Data(Data::with(generator)),
    follows_server_clock: false,
    is_safe_with_all_acks: true,
};

fn generator(turn: &mut Turn<'_>) -> Call {
    turn.call("add", turn.fresh)
}
