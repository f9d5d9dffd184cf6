//! Spreads the clients' operations out, under `--rate`.

use std::time::Duration;

use parking_lot::Mutex;
use rand::RngExt;
use rand::rngs::StdRng;
use tokio::time::{Instant, sleep_until};

pub(super) struct Pace {
    /// Zero is no limit.
    rate: f64,
    next_turn: Mutex<Instant>,
}

impl Pace {
    pub(super) fn new(rate: f64) -> Self {
        Self { rate, next_turn: Mutex::new(Instant::now()) }
    }

    /// Gaps are random, since evenly spaced acquires might never meet.
    pub(super) async fn await_turn(&self, rng: &mut StdRng) {
        if self.rate > 0.0 {
            let turn = {
                let mut next = self.next_turn.lock();
                let turn = Instant::now().max(*next);
                *next = turn + Duration::from_secs_f64(rng.random_range(0.0..2.0) / self.rate);
                turn
            };
            sleep_until(turn).await;
        }
    }
}
