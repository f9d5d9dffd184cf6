//! The operations that each data object's clients choose from.

use rand::RngExt;
use rand::rngs::StdRng;
use serde_json::{Value, json};

use crate::scenario::WorkloadKind::{self, *};
use crate::worker::protocol::Call;

const MILLISECOND: u64 = 1_000_000;
const WAIT_MS: u64 = 20;

/// The names in the history: a map has one for each of its keys.
pub(super) fn keys_of(kind: WorkloadKind, object: &str) -> Vec<String> {
    match kind {
        Map | CachedMap => vec![format!("{object}/x"), format!("{object}/y")],
        _ => vec![object.to_owned()],
    }
}

/// `fresh` is a value that nobody has used, and `seen` the last that this client knows of.
pub(super) fn choose(
    kind: WorkloadKind,
    keys: &[String],
    fresh: i64,
    seen: &Value,
    rng: &mut StdRng,
) -> Call {
    let (side, dice) = (rng.random_range(0..keys.len()), rng.random_range(0..100));
    let call = |f, value: Value| Call::new(f, &keys[side], value);
    let (plain, giving) = (|f| call(f, Value::Null), |f| call(f, fresh.into()));
    let waiting = |f| Call { wait_ms: WAIT_MS, ..plain(f) };
    match (kind, dice) {
        (Latch, ..15) => call("set", rng.random_range(1..=4).into()),
        (Latch, ..60) => plain("count-down"),
        (Latch, ..80) => waiting("await"),

        (AtomicLong, ..40) => call("add", rng.random_range(1..=9).into()),
        (AtomicLong, ..45) => giving("write"),
        (AtomicLong, ..70) => call("cas", json!([seen.as_i64().unwrap_or(0), fresh])),

        (Bucket, ..15) => call("write-for", json!([fresh, rng.random_range(3..30) * MILLISECOND])),
        (Map, ..5) => giving("locked-write"),
        (Map, ..15) => plain("replica-read"),
        (Bucket | Map, ..20) => plain("write"),
        (Bucket | Map, ..30) => giving("write"),
        (Bucket | Map, ..55) => call("cas", json!([seen, fresh])),

        // One key is only ever written behind the caches' backs, as if each message were missed.
        (CachedMap, ..20) => giving(if side == 0 { "write" } else { "silent-write" }),

        (Set, _) => giving("add"),
        (List, ..90) => giving("append"),

        (Queue, ..55) => giving("enqueue"),
        (DelayedQueue, ..45) => {
            call("enqueue", json!([fresh, rng.random_range(0..100) * MILLISECOND]))
        }
        (Queue | DelayedQueue, ..70) => waiting("take"),
        (Queue | DelayedQueue, _) => plain("dequeue"),
        _ => plain("read"),
    }
}

/// What a client knows of a register after a call that succeeded.
pub(super) fn seen_after(f: &str, argument: Value, result: Value) -> Value {
    match f {
        "read" | "add" => result,
        "cas" => argument[1].clone(),
        "write-for" => argument[0].clone(),
        _ => argument,
    }
}
