//! A queue whose items are delivered after a delay of up to 100 ms.

use lockstorm_protocol::driver::Call;
use rand::RngExt;
use serde_json::json;

use super::definition::{Data, Definition, FinalRead, Operations, Turn};

pub(super) static DELAYED_QUEUE: Definition = Definition {
    name: "delayed-queue",
    help: "A queue whose items arrive later",
    operations: Operations::Data(Data {
        final_read: FinalRead::Drain { take: "dequeue", pending: Some("pending") },
        ..Data::with(generator)
    }),
    follows_server_clock: true,
    is_safe_with_all_acks: false,
};

fn generator(turn: &mut Turn<'_>) -> Call {
    match turn.percentile {
        ..45 => {
            let nanos = turn.rng.random_range(0..100_u64) * 1_000_000;
            turn.call("enqueue", json!([turn.fresh, nanos]))
        }
        45..70 => turn.blocking_call("take"),
        _ => turn.call("dequeue", ()),
    }
}
