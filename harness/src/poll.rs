//! Waits with a limit. Time for which the harness stood still, as after Ctrl-Z, does not count.

use std::pin::pin;
use std::time::Duration;

use anyhow::{Context, Result};
use tokio::time::{Instant, sleep, timeout};

const INTERVAL: Duration = Duration::from_millis(25);
/// A stall of any length counts for no more than this.
const STEP: Duration = Duration::from_secs(1);

/// Polls until `check` succeeds. After `limit`, its last error is the result.
pub async fn eventually<T, F: Future<Output = Result<T>>>(
    limit: Duration,
    check: impl Fn() -> F,
) -> Result<T> {
    let mut stopwatch = Stopwatch::start();
    loop {
        match stopwatch.time(check()).await {
            Err(_) if stopwatch.elapsed < limit => sleep(INTERVAL).await,
            result => return result.with_context(|| format!("after {limit:?}")),
        }
    }
}

/// Returns `None` if `future` is still pending after `limit`.
pub async fn within<T>(limit: Duration, future: impl Future<Output = T>) -> Option<T> {
    let (mut future, mut stopwatch) = (pin!(future), Stopwatch::start());
    loop {
        let step = limit.saturating_sub(stopwatch.elapsed).min(STEP);
        match timeout(step, &mut future).await {
            Ok(output) => return Some(output),
            Err(_) if stopwatch.lap() >= limit => return None,
            Err(_) => {}
        }
    }
}

/// Measures time in laps, none of which counts for more than a second.
pub struct Stopwatch {
    last_lap: Instant,
    elapsed: Duration,
}

impl Stopwatch {
    pub fn start() -> Self {
        Self { last_lap: Instant::now(), elapsed: Duration::ZERO }
    }

    pub fn lap(&mut self) -> Duration {
        let now = Instant::now();
        self.elapsed += (now - std::mem::replace(&mut self.last_lap, now)).min(STEP);
        self.elapsed
    }

    async fn time<T>(&mut self, future: impl Future<Output = T>) -> T {
        let mut future = pin!(future);
        loop {
            let output = timeout(STEP, &mut future).await;
            self.lap();
            if let Ok(output) = output {
                return output;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::future::pending;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_stall_does_not_use_up_a_limit() {
        let (began, limit) = (Instant::now(), Duration::from_secs(20));
        let stall = tokio::time::advance(Duration::from_secs(60));
        assert_eq!(tokio::join!(within(limit, pending::<()>()), stall).0, None);
        assert!((79..=80).contains(&began.elapsed().as_secs()), "{:?}", began.elapsed());
    }
}
