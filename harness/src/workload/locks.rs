//! What each client of a lock or a semaphore does next: acquire, perhaps reenter, work, release.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use anyhow::{Result, ensure};
use futures_util::FutureExt;
use futures_util::future::select_all;
use parking_lot::Mutex;
use rand::rngs::StdRng;
use rand::seq::index;
use rand::{RngExt, SeedableRng};
use tokio::sync::MutexGuard;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::client::{Client, Entry, Held};
use super::demand::Demand;
use super::gates::{ClosedGate, Gates, Recall};
use super::{PAUSE_AFTER_ERROR, Pace};
use crate::scenario::{LockKind, Scenario, WorkloadKind};
use crate::store::Recorder;
use crate::supervisor::Supervisor;
use crate::worker::Worker;
use crate::worker::protocol::{Capability, Mode, Share};

/// A client keeps to its keys for this long. If it chose anew after every grant, all clients
/// would soon be waiting for whichever key is slowest.
const STINT: Duration = Duration::from_secs(1);
/// How long the director lets a worker's clients be, before it cuts their work short.
const RECALL_AFTER: Duration = Duration::from_millis(250);
/// How long a recalled client may go on waiting. A cancelled acquire is withdrawn in the
/// background, so letting it finish leaves the key in a surer state.
const CANCEL_AFTER: Duration = Duration::from_millis(1500);

struct Visit {
    due: Option<Instant>,
    share: Share,
    downgrades: bool,
    reentries: usize,
}

pub struct Workload {
    scenario: Scenario,
    keys: Vec<String>,
    clients: Vec<tokio::sync::Mutex<Client>>,
    gates: Gates,
    demand: Mutex<Demand>,
    reenters: bool,
    long_holds: Mutex<HashMap<String, Duration>>,
    pace: Pace,
    grants: AtomicU64,
    stopping: CancellationToken,
    running: TaskTracker,
}

impl Workload {
    pub fn start(
        scenario: &Scenario,
        workers: &[Arc<Worker>],
        recorder: &Arc<Recorder>,
        supervisor: &Supervisor,
    ) -> Arc<Self> {
        let keys = scenario.key_names();
        let workload = Arc::new(Self {
            scenario: scenario.clone(),
            gates: Gates::new(&keys),
            demand: Mutex::new(Demand::new(&keys, scenario.knobs.concurrency)),
            reenters: workers[0].introduction.declares(Capability::Reentrant),
            keys,
            clients: Client::all(scenario, workers, recorder).map(Into::into).collect(),
            long_holds: Mutex::default(),
            pace: Pace::new(scenario.knobs.rate),
            grants: AtomicU64::new(0),
            stopping: CancellationToken::new(),
            running: TaskTracker::new(),
        });
        let mut seeds = StdRng::seed_from_u64(!scenario.seed);
        for index in 0..workload.clients.len() {
            let client = Arc::clone(&workload).run_client(index, StdRng::from_rng(&mut seeds));
            supervisor.spawn(workload.running.track_future(client));
        }
        workload
    }

    pub fn grants(&self) -> u64 {
        self.grants.load(Ordering::Relaxed)
    }

    /// The latest moment since which some client has wanted keys that nobody has held.
    pub fn stuck_since(&self) -> Option<Instant> {
        self.demand.lock().stuck_since()
    }

    /// Has the next holder of `key` keep it for `duration`.
    pub fn hold_long(&self, key: &str, duration: Duration) {
        self.long_holds.lock().insert(key.to_owned(), duration);
    }

    /// Cuts short the work on `key`, and keeps the clients away from it.
    pub async fn close_gate(&self, key: &str) -> Result<ClosedGate<'_>> {
        self.gates.close(key).await
    }

    /// Takes whichever of `worker`'s clients is next idle out of the workload, for a while.
    pub async fn borrow_client(&self, worker: usize) -> Result<MutexGuard<'_, Client>> {
        let workers = self.scenario.knobs.workers;
        ensure!(worker < workers, "a step names a worker that this run does not have");
        let candidates = self.clients.iter().skip(worker).step_by(workers);
        let mut next_idle = select_all(candidates.map(|client| client.lock().boxed()));
        let (client, ..) = match timeout(RECALL_AFTER, &mut next_idle).await {
            Ok(idle) => idle,
            Err(_) => self.gates.recalling(Recall::Worker(worker), next_idle).await,
        };
        Ok(client)
    }

    /// Cuts all work short, cancels all waits, and returns once every client is idle.
    pub async fn stop(&self) {
        self.stopping.cancel();
        self.running.close();
        self.running.wait().await;
    }

    /// Without renewal, work ends within half the remaining lease, unless `--hold` asks for more.
    pub fn fit_to_lease(&self, work: Duration, client: &Client, held: &Held) -> Duration {
        let knobs = &self.scenario.knobs;
        match client.remaining_lease(held) {
            Some(remaining) if knobs.fixed_lease && knobs.hold <= knobs.lease / 2 => {
                work.min(remaining / 2)
            }
            _ => work,
        }
    }

    async fn run_client(self: Arc<Self>, index: usize, mut rng: StdRng) -> Result<()> {
        let (mut keys, mut stint_end) = (Vec::new(), Instant::now());
        while let Some(due) =
            self.stopping.run_until_cancelled(self.pace.await_turn(&mut rng)).await
        {
            if Instant::now() >= stint_end {
                keys = self.choose_keys(&mut rng);
                stint_end = Instant::now() + STINT.mul_f64(rng.random_range(0.5..1.5));
            }
            let reentries = match rng.random_range(0..10) {
                _ if !self.reenters => 0,
                0 => 2,
                1 | 2 => 1,
                _ => 0,
            };
            let (share, downgrades) = self.choose_share(&mut rng);
            self.visit(index, &keys, Visit { due, share, downgrades, reentries }).await?;
        }
        Ok(())
    }

    /// Also says whether a writer is to downgrade.
    fn choose_share(&self, rng: &mut StdRng) -> (Share, bool) {
        let mut share = Share::default();
        if self.scenario.workload == WorkloadKind::ReadWrite {
            share.mode = Some(if rng.random_ratio(7, 10) { Mode::Read } else { Mode::Write });
        } else if self.scenario.workload.has_permits() {
            share.permits = Some(1 + u32::from(rng.random_ratio(1, 5)));
        }
        (share, share.mode == Some(Mode::Write) && rng.random())
    }

    /// A MultiLock gets two or three keys in any order, so that clients' orders oppose.
    fn choose_keys(&self, rng: &mut StdRng) -> Vec<String> {
        let count = match self.scenario.lock {
            LockKind::Multi => 2 + usize::from(rng.random_ratio(1, 4)),
            _ => 1,
        };
        let chosen = index::sample(rng, self.keys.len(), count.min(self.keys.len()));
        chosen.into_iter().map(|index| self.keys[index].clone()).collect()
    }

    async fn visit(
        &self,
        index: usize,
        keys: &[String],
        Visit { due, share, downgrades, reentries }: Visit,
    ) -> Result<()> {
        let arrived = Instant::now();
        let _passes = self.gates.pass(keys).await;
        let mut client = self.clients[index].lock().await;
        // Being kept out by the director is no latency of the lock's.
        let due = due.map(|due| due + arrived.elapsed());
        let recalled = || self.gates.recalled(self.scenario.worker_of(index as u64), keys);
        let cancel = self.stopping.run_until_cancelled(recalled().then(|()| sleep(CANCEL_AFTER)));
        self.demand.lock().ask(index, keys);
        let entry =
            client.enter_for(share, due, keys, self.scenario.knobs.wait, cancel.map(drop)).await?;
        let Entry::Granted(mut held) = entry else {
            self.demand.lock().refuse(index);
            if matches!(entry, Entry::Failed) {
                sleep(PAUSE_AFTER_ERROR).await;
            }
            return Ok(());
        };
        self.demand.lock().grant(index);
        self.grants.fetch_add(keys.len() as u64, Ordering::Relaxed);
        if downgrades {
            client.downgrade(&mut held).await?;
        }
        for _ in 0..reentries {
            client.reenter(&mut held).await?;
        }
        let long_hold = keys.iter().find_map(|key| self.long_holds.lock().remove(key));
        let work = self.fit_to_lease(
            long_hold.unwrap_or_default().max(self.scenario.knobs.hold),
            &client,
            &held,
        );
        if !work.is_zero() {
            tokio::select! {
                () = sleep(work) => {}
                () = recalled() => {}
                () = client.killed() => {}
                () = self.stopping.cancelled() => {}
            }
        }
        client.write(&held).await;
        client.leave(held).await?;
        self.demand.lock().release(keys);
        Ok(())
    }
}
