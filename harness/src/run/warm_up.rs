//! Uses the lock before the history begins, so that a driver's start is left out of the figures.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use lockstorm_protocol::driver::Capability;
use tokio::time::Instant;

use crate::poll::within;
use crate::scenario::Scenario;
use crate::worker::{Worker, progress_limit};

/// A JVM compiles a method after some hundreds of calls.
const ROUNDS_FOR_EACH_WORKER: usize = 600;
/// No round starts after this long.
const ENOUGH: Duration = Duration::from_secs(4);
const MOST_CLIENTS_OF_A_WORKER: usize = 64;

/// A lock that fails here is left for the run to judge.
pub(super) async fn warm_up(scenario: &Scenario, workers: &[Arc<Worker>]) {
    let share = scenario.workload.exclusive_share().unwrap_or_default();
    let clients = scenario.knobs.concurrency.div_ceil(workers.len()).min(MOST_CLIENTS_OF_A_WORKER);
    let began = Instant::now();
    let one_client = async |index: usize, worker: &Worker, client: usize| {
        let declares = |capability| worker.introduction.declares(capability);
        // Clients share keys, since a waiter runs code of its own. One round is enough to start
        // a client's process.
        let (key, rounds) = match declares(Capability::WarmUp) {
            true => (format!("warmup{index}x{}", client / 2), ROUNDS_FOR_EACH_WORKER / clients),
            false if declares(Capability::OneClientAtATime) => {
                (format!("warmup{index}x{client}"), 1)
            }
            false => return,
        };
        let goes_on = |round| round < rounds && (round == 0 || began.elapsed() < ENOUGH);
        worker.session().use_repeatedly(&key, share, goes_on).await;
    };
    let all = workers.iter().enumerate().flat_map(|(index, worker)| {
        let one_client = &one_client;
        (0..clients).map(move |client| one_client(index, worker, client))
    });
    within(ENOUGH + progress_limit(scenario), join_all(all)).await;
}
