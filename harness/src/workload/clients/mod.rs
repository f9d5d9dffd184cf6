//! Runs a workload's clients.

mod client;
mod demand;
mod gates;
mod locks;
mod objects;
mod pace;

use std::sync::Arc;
use std::time::Duration;

pub use client::{Acquired, Client, Held};
pub use gates::ClosedGate;
pub use locks::LockClients;
pub use objects::ObjectClients;
use pace::Pace;

use super::definition::{Definition, Operations};
use crate::process::Supervisor;
use crate::setup::Setup;
use crate::store::Recorder;
use crate::worker::Worker;

pub const PAUSE_AFTER_ERROR: Duration = Duration::from_millis(25);

pub enum Clients {
    Locks(Arc<LockClients>),
    Objects(Arc<ObjectClients>),
}

impl Clients {
    pub fn start(
        workload: &'static Definition,
        setup: &Setup,
        seed: u64,
        workers: &[Arc<Worker>],
        recorder: &Arc<Recorder>,
        supervisor: &Supervisor,
    ) -> Self {
        let clients = Client::all(setup, workers, recorder).collect();
        match &workload.operations {
            Operations::Locks(locks) => {
                Self::Locks(LockClients::start(locks, setup, seed, clients, supervisor))
            }
            Operations::Data(data) => {
                Self::Objects(ObjectClients::start(data, setup, seed, clients, supervisor))
            }
        }
    }

    pub fn successes(&self) -> u64 {
        match self {
            Self::Locks(clients) => clients.grants(),
            Self::Objects(clients) => clients.successes(),
        }
    }

    /// Returns once every client is idle.
    pub async fn stop(&self) {
        match self {
            Self::Locks(clients) => clients.stop().await,
            Self::Objects(clients) => clients.stop().await,
        }
    }
}
