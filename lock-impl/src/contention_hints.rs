//! Remembers which locks this client has recently found to be held for a long time.
//!
//! A MultiLock uses these hints to choose which member to wait for. Safety never depends on them.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::runtime::Instant;

const MIN_THRESHOLD: Duration = Duration::from_millis(250);
/// The threshold for a long hold grows with latency, since a slow network makes every hold longer.
const THRESHOLD_ROUND_TRIPS: u32 = 20;
const MAX_THRESHOLD: Duration = Duration::from_millis(750);
const HINT_TTL: Duration = Duration::from_secs(2);
const MAX_NAMES: usize = 1024;

#[derive(Default)]
pub(crate) struct ContentionHints {
    /// Maps a lock's name to when its long hold was seen, and how old the hold was then.
    seen: Mutex<HashMap<Arc<str>, (Instant, Duration)>>,
    changed: Notify,
}

impl ContentionHints {
    /// Records the hold if it counts as long. Otherwise returns the time until it will.
    pub(crate) fn record_refusal(
        &self,
        name: &Arc<str>,
        age: Duration,
        round_trip: Duration,
    ) -> Option<Duration> {
        let threshold = (round_trip * THRESHOLD_ROUND_TRIPS).clamp(MIN_THRESHOLD, MAX_THRESHOLD);
        if age < threshold {
            return Some(threshold - age);
        }
        let is_new = self.long_hold(name).is_none();
        let mut seen = self.seen.lock();
        if seen.len() >= MAX_NAMES {
            seen.clear();
        }
        seen.insert(Arc::clone(name), (Instant::now(), age));
        if is_new {
            self.changed.notify_waiters();
        }
        None
    }

    pub(crate) fn record_grant(&self, name: &str) {
        let mut seen = self.seen.lock();
        if !seen.is_empty() {
            seen.remove(name);
        }
    }

    /// Returns the age of the hold, if a long one was seen recently.
    pub(crate) fn long_hold(&self, name: &str) -> Option<Duration> {
        let (when, age) = *self.seen.lock().get(name)?;
        (when.elapsed() < HINT_TTL).then_some(age)
    }

    pub(crate) async fn until_long_hold(&self, name: &str) {
        loop {
            let changed = self.changed.notified();
            if self.long_hold(name).is_some() {
                return;
            }
            changed.await;
        }
    }
}
