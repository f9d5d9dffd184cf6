//! The locks that a client has lately found in the hands of a slow holder.
//!
//! This is only a hint, which tells a MultiLock where to begin.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use crate::runtime::Instant;

const SHORTEST_LONG_HOLD: Duration = Duration::from_millis(250);
/// On a slow machine or network, any hold takes many round trips.
const ROUND_TRIPS_IN_A_LONG_HOLD: u32 = 40;
const REMEMBERED_FOR: Duration = Duration::from_secs(2);
const MOST_NAMES: usize = 1024;

/// For each name: when it was seen, and how old its hold was.
#[derive(Default)]
pub(crate) struct Sightings(Mutex<HashMap<Arc<str>, (Instant, Duration)>>);

impl Sightings {
    pub(crate) fn refused(&self, name: &Arc<str>, age: Duration, round_trip: Duration) {
        if age > SHORTEST_LONG_HOLD.max(round_trip * ROUND_TRIPS_IN_A_LONG_HOLD) {
            let mut seen = self.0.lock();
            if seen.len() >= MOST_NAMES {
                seen.clear();
            }
            seen.insert(Arc::clone(name), (Instant::now(), age));
        }
    }

    pub(crate) fn granted(&self, name: &str) {
        self.0.lock().remove(name);
    }

    /// How old the hold was, if it was a long one.
    pub(crate) fn long_hold(&self, name: &str) -> Option<Duration> {
        let (when, age) = *self.0.lock().get(name)?;
        (when.elapsed() < REMEMBERED_FOR).then_some(age)
    }
}
