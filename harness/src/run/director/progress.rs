//! Tests that each worker can still get a lock, on a key that nobody else has used.

use std::time::Duration;

use futures_util::future::join_all;
use lockstorm_protocol::history::{Note, Probe};
use lockstorm_protocol::{EventType, Share};
use tokio::time::sleep;

use super::final_checks::LONGEST_LEASE;
use crate::nemesis::System;
use crate::poll::within;
use crate::setup::worker_name;
use crate::worker::progress_limit;
use crate::workload::PAUSE_AFTER_ERROR;

/// Each wait is twice the last, since some locks share their wait out among the servers.
const FIRST_WAIT: Duration = Duration::from_secs(1);
const LONGEST_WAIT: Duration = Duration::from_secs(8);

pub(super) async fn probe(system: System<'_>, workers: &[usize], share: Share) {
    let probes = workers.iter().map(|&worker| probe_one(system, worker, share));
    join_all(probes).await;
}

async fn probe_one(system: System<'_>, index: usize, share: Share) {
    let (session, worker) = (system.workers[index].session(), worker_name(index));
    let since = system.recorder.now();
    let (key, mut error) = (format!("fresh-{worker}-{}", since / 1_000_000), None);
    let attempts = async {
        let mut wait = FIRST_WAIT;
        loop {
            let answer = session.probe(&key, share, wait).await;
            if answer.kind == EventType::Ok {
                break;
            }
            (error, wait) = (answer.error, LONGEST_WAIT.min(wait * 2));
            sleep(PAUSE_AFTER_ERROR).await;
        }
    };
    let limit = progress_limit(system.setup);
    let granted = match within(limit.min(LONGEST_LEASE), attempts).await {
        Some(()) => true,
        None if limit > LONGEST_LEASE => return,
        None => false,
    };
    system.recorder.note(&Note::Probe(Probe { worker, key, since, granted, error }));
}
