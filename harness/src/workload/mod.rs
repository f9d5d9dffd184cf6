//! What the clients do.

mod client;
mod demand;
mod gates;
mod locks;
mod moves;
mod objects;
mod pace;

use std::sync::Arc;
use std::time::Duration;

pub use client::{Client, Entry, Held};
pub use gates::ClosedGate;
pub use locks::Workload;
pub use objects::Traffic;

use crate::scenario::Scenario;
use crate::store::Recorder;
use crate::supervisor::Supervisor;
use crate::worker::Worker;
use pace::Pace;

pub const PAUSE_AFTER_ERROR: Duration = Duration::from_millis(25);

pub enum Load {
    Locks(Arc<Workload>),
    Objects(Arc<Traffic>),
}

impl Load {
    pub fn start(
        scenario: &Scenario,
        workers: &[Arc<Worker>],
        recorder: &Arc<Recorder>,
        supervisor: &Supervisor,
    ) -> Self {
        match scenario.workload.is_data() {
            true => Self::Objects(Traffic::start(scenario, workers, recorder, supervisor)),
            false => Self::Locks(Workload::start(scenario, workers, recorder, supervisor)),
        }
    }

    pub fn successes(&self) -> u64 {
        match self {
            Self::Locks(workload) => workload.grants(),
            Self::Objects(traffic) => traffic.successes(),
        }
    }

    /// Returns once every client is idle.
    pub async fn stop(&self) {
        match self {
            Self::Locks(workload) => workload.stop().await,
            Self::Objects(traffic) => traffic.stop().await,
        }
    }
}
