//! The locks that a client has lately found in the hands of a slow holder.
//!
//! This is only a hint, which tells a MultiLock where to wait.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::runtime::Instant;

const SHORTEST_LONG_HOLD: Duration = Duration::from_millis(250);
/// On a slow machine or network, any hold takes many round trips.
const ROUND_TRIPS_IN_A_LONG_HOLD: u32 = 20;
const SURELY_A_LONG_HOLD: Duration = Duration::from_millis(750);
const REMEMBERED_FOR: Duration = Duration::from_secs(2);
const MOST_NAMES: usize = 1024;

#[derive(Default)]
pub(crate) struct Sightings {
    /// For each name: when it was seen, and how old its hold was.
    seen: Mutex<HashMap<Arc<str>, (Instant, Duration)>>,
    news: Notify,
}

impl Sightings {
    /// If the hold is not long yet, says how much longer it must last.
    pub(crate) fn refused(
        &self,
        name: &Arc<str>,
        age: Duration,
        round_trip: Duration,
    ) -> Option<Duration> {
        let long =
            (round_trip * ROUND_TRIPS_IN_A_LONG_HOLD).clamp(SHORTEST_LONG_HOLD, SURELY_A_LONG_HOLD);
        if age < long {
            return Some(long - age);
        }
        let is_news = self.long_hold(name).is_none();
        let mut seen = self.seen.lock();
        if seen.len() >= MOST_NAMES {
            seen.clear();
        }
        seen.insert(Arc::clone(name), (Instant::now(), age));
        if is_news {
            self.news.notify_waiters();
        }
        None
    }

    pub(crate) fn granted(&self, name: &str) {
        let mut seen = self.seen.lock();
        if !seen.is_empty() {
            seen.remove(name);
        }
    }

    /// How old the hold was, if it was a long one.
    pub(crate) fn long_hold(&self, name: &str) -> Option<Duration> {
        let (when, age) = *self.seen.lock().get(name)?;
        (when.elapsed() < REMEMBERED_FOR).then_some(age)
    }

    pub(crate) async fn until_long_hold(&self, name: &str) {
        loop {
            let news = self.news.notified();
            if self.long_hold(name).is_some() {
                return;
            }
            news.await;
        }
    }
}
