//! What a contestant is asked to do in one heat, and what was measured.

use std::time::Duration;

use serde::Deserialize;

pub(super) const HEAT: Duration = Duration::from_secs(1);

#[derive(Clone, Copy)]
pub(super) struct Course {
    pub(super) tasks: usize,
    pub(super) keys: usize,
    pub(super) hold: Duration,
}

#[derive(Deserialize)]
pub(super) struct Heat {
    pub(super) seconds: f64,
    /// In seconds, by task.
    pub(super) waits: Vec<Vec<f64>>,
    /// The processor time of the contestant.
    #[serde(skip)]
    pub(super) client_seconds: f64,
    #[serde(skip)]
    pub(super) server_seconds: f64,
}

impl Heat {
    pub(super) fn grants(&self) -> usize {
        self.waits.iter().map(Vec::len).sum()
    }

    pub(super) fn rate(&self) -> f64 {
        self.grants() as f64 / self.seconds
    }

    pub(super) fn micros_per_grant(&self, seconds: f64) -> f64 {
        seconds * 1e6 / self.grants() as f64
    }

    pub(super) fn wait_ms(&self, fraction: f64) -> f64 {
        let mut waits = self.waits.concat();
        let rank = ((waits.len() as f64 * fraction).ceil() as usize).max(1) - 1;
        *waits.select_nth_unstable_by(rank, f64::total_cmp).1 * 1000.0
    }

    /// Jain's index of the tasks' grants.
    pub(super) fn fairness(&self) -> f64 {
        let squares: usize = self.waits.iter().map(|waits| waits.len().pow(2)).sum();
        (self.grants() as f64).powi(2) / (self.waits.len() * squares) as f64
    }
}
