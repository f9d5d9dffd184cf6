//! Waits for a condition that nothing announces.

use std::time::Duration;

use anyhow::{Context, Result};
use tokio::time::{Instant, sleep};

const INTERVAL: Duration = Duration::from_millis(25);

/// Polls until `check` succeeds. After `limit`, its last error is the result.
pub async fn eventually<T, F: Future<Output = Result<T>>>(
    limit: Duration,
    check: impl Fn() -> F,
) -> Result<T> {
    let deadline = Instant::now() + limit;
    loop {
        match check().await {
            Err(_) if Instant::now() < deadline => sleep(INTERVAL).await,
            result => return result.with_context(|| format!("after {limit:?}")),
        }
    }
}
