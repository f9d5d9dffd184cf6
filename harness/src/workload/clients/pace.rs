//! Spreads the clients' operations out, under `--rate`.

use std::time::Duration;

use parking_lot::Mutex;
use rand::RngExt;
use rand::rngs::StdRng;
use tokio::time::{Instant, sleep_until};

const TIMER_SLACK: Duration = Duration::from_millis(2);

pub(super) struct Pace {
    /// Zero is no limit.
    rate: f64,
    next_turn: Mutex<Instant>,
}

impl Pace {
    pub(super) fn new(rate: f64) -> Self {
        Self { rate, next_turn: Mutex::new(Instant::now()) }
    }

    /// Returns when the operation was due. Turns that were missed stay in the past, so a stall shows
    /// in the latency of all that it held up. Gaps are random, since evenly spaced acquires might
    /// never meet.
    pub(super) async fn await_turn(&self, rng: &mut StdRng) -> Option<Instant> {
        if self.rate == 0.0 {
            return None;
        }
        let turn = {
            let mut next = self.next_turn.lock();
            let after = *next + Duration::from_secs_f64(rng.random_range(0.0..2.0) / self.rate);
            std::mem::replace(&mut *next, after)
        };
        if turn <= Instant::now() {
            return Some(turn);
        }
        // The timer can fire a little late, which is not the lock's latency.
        sleep_until(turn).await;
        Some(Instant::now().min(turn + TIMER_SLACK))
    }
}
