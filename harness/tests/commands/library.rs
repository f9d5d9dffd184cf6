//! The harness as a library. `examples/rust-driver` tests it with a driver from another crate.

use std::time::Duration;

use lockstorm::{Outcome, Test};

use crate::support::Scratch;

#[tokio::test]
async fn our_own_lock_runs_in_the_given_command_even_from_an_async_test() {
    let scratch = Scratch::new();
    let test = Test::new("none").lock("fair").topology("standalone").set("backend", "local");
    let test = test.time_limit(Duration::from_secs(2)).set("fixed-lease", "").out(scratch.path());
    let summary = test.executable(env!("CARGO_BIN_EXE_lockstorm")).run().unwrap();
    assert_eq!(summary.outcome(), Outcome::Kept, "{summary}");
    let stored = std::fs::read_to_string(summary.folder().join("summary.json")).unwrap();
    let stored: serde_json::Value = serde_json::from_str(&stored).unwrap();
    assert_eq!(serde_json::to_value(&summary).unwrap(), stored);
}
