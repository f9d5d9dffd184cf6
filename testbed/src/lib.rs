//! Handles through which tests use the launcher and the proxy of `lockstorm-servers`. Everything
//! here panics on failure, and cleans up when dropped.
#![allow(clippy::unwrap_used)]

mod deployments;
mod proxy;
mod server;

use std::time::{Duration, Instant};

pub use deployments::{Cluster, MASTER_NAME, SentinelGroup};
pub use lockstorm_servers::relay::Way;
pub use proxy::Proxy;
pub use server::{Server, free_port};

/// How long a test waits for something that should happen. Only a failing test waits it out.
pub const PATIENCE: Duration = Duration::from_secs(40);

/// Polls until `condition` holds.
pub async fn eventually(what: &str, mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + PATIENCE;
    while !condition() {
        assert!(Instant::now() < deadline, "never happened: {what}");
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
}

/// Fails the test, rather than hanging it, if `future` never resolves.
pub async fn soon<F: Future>(future: F) -> F::Output {
    tokio::time::timeout(PATIENCE, future).await.expect("the future never resolved")
}
