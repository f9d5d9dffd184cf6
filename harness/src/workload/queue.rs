//! A queue with several producers and consumers.

use lockstorm_protocol::driver::Call;

use super::definition::{Data, Definition, FinalRead, Operations, Turn};

pub(super) static QUEUE: Definition = Definition {
    name: "queue",
    help: "A queue, with a blocking take",
    operations: Operations::Data(Data {
        final_read: FinalRead::Drain { take: "dequeue", pending: None },
        ..Data::with(generator)
    }),
    follows_server_clock: false,
    is_safe_with_all_acks: false,
};

fn generator(turn: &mut Turn<'_>) -> Call {
    match turn.percentile {
        ..55 => turn.call("enqueue", turn.fresh),
        55..70 => turn.blocking_call("take"),
        _ => turn.call("dequeue", ()),
    }
}
