//! What each client of a lock or a semaphore does next: acquire, perhaps reenter, work, release.

use std::collections::HashMap;
use std::future::pending;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use anyhow::{Result, ensure};
use futures_util::FutureExt;
use futures_util::future::select_all;
use lockstorm_protocol::Share;
use parking_lot::Mutex;
use rand::rngs::StdRng;
use rand::seq::index;
use rand::{RngExt, SeedableRng};
use tokio::sync::MutexGuard;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::client::{Acquired, Client, Held};
use super::demand::Demand;
use super::gates::{BarredWorker, ClosedGate, Gates, Preemption};
use super::{PAUSE_AFTER_ERROR, Pace};
use crate::process::Supervisor;
use crate::setup::Setup;
use crate::workload::definition::Locks;

/// A client keeps to its keys for this long. If it chose anew after every grant, all clients
/// would soon be waiting for whichever key is slowest.
const KEY_AFFINITY: Duration = Duration::from_secs(1);
/// How long the director waits for an idle client before it cuts the clients' work short.
const PREEMPT_AFTER: Duration = Duration::from_millis(250);
/// How long a preempted client may go on waiting. A cancelled acquire is withdrawn in the
/// background, so letting it finish leaves the key in a surer state.
const CANCEL_AFTER: Duration = Duration::from_millis(1500);

struct Attempt {
    due: Option<Instant>,
    share: Share,
    downgrades: bool,
    reentries: usize,
    hold: Duration,
}

pub struct LockClients {
    locks: &'static Locks,
    setup: Setup,
    keys: Vec<String>,
    clients: Vec<tokio::sync::Mutex<Client>>,
    gates: Gates,
    demand: Mutex<Demand>,
    long_holds: Mutex<HashMap<String, Duration>>,
    pace: Pace,
    grants: AtomicU64,
    stopping: CancellationToken,
    running: TaskTracker,
}

impl LockClients {
    pub(super) fn start(
        locks: &'static Locks,
        setup: &Setup,
        seed: u64,
        clients: Vec<Client>,
        supervisor: &Supervisor,
    ) -> Arc<Self> {
        let keys = setup.key_names();
        let workload = Arc::new(Self {
            locks,
            setup: setup.clone(),
            gates: Gates::new(&keys),
            demand: Mutex::new(Demand::new(&keys, setup.knobs.concurrency)),
            keys,
            clients: clients.into_iter().map(Into::into).collect(),
            long_holds: Mutex::default(),
            pace: Pace::new(setup.knobs.rate),
            grants: AtomicU64::new(0),
            stopping: CancellationToken::new(),
            running: TaskTracker::new(),
        });
        let mut seeds = StdRng::seed_from_u64(!seed);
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

    /// Has the next holder of `key` keep it for `duration`, or as long as `--hold` allows.
    pub fn hold_long(&self, key: &str, duration: Duration) {
        let limit = self.setup.knobs.hold_limit().unwrap_or(duration);
        self.long_holds.lock().insert(key.to_owned(), duration.min(limit));
    }

    /// Cuts short the work on `key`, and keeps the clients away from it.
    pub async fn close_gate(&self, key: &str) -> Result<ClosedGate<'_>> {
        self.gates.close(key).await
    }

    /// Keeps one worker's clients away from `key`, even once its gate is open again.
    pub fn bar_worker(&self, worker: usize, key: &str) -> BarredWorker<'_> {
        self.gates.bar(worker, key)
    }

    /// Takes whichever of `worker`'s clients is next idle out of the workload, for a while.
    pub async fn borrow_client(&self, worker: usize) -> Result<MutexGuard<'_, Client>> {
        let workers = self.setup.knobs.workers;
        ensure!(worker < workers, "a step names a worker that this run does not have");
        let candidates = self.clients.iter().skip(worker).step_by(workers);
        let mut next_idle = select_all(candidates.map(|client| client.lock().boxed()));
        let (client, ..) = match timeout(PREEMPT_AFTER, &mut next_idle).await {
            Ok(idle) => idle,
            Err(_) => self.gates.preempting(Preemption::Worker(worker), next_idle).await,
        };
        Ok(client)
    }

    /// Has a borrowed client ask for as much as keeps everybody else out.
    pub async fn acquire_exclusively(
        &self,
        client: &mut Client,
        keys: &[String],
        wait: Duration,
    ) -> Result<Acquired> {
        let Locks { exclusive, guards_a_counter, .. } = *self.locks;
        client.acquire(exclusive, guards_a_counter, None, keys, wait, pending()).await
    }

    /// What a client asks for to keep everybody else out.
    pub fn exclusive_share(&self) -> Share {
        self.locks.exclusive
    }

    /// Cuts all work short, cancels all waits, and returns once every client is idle.
    pub async fn stop(&self) {
        self.stopping.cancel();
        self.running.close();
        self.running.wait().await;
    }

    /// Without renewal, work ends within half the remaining lease, unless `--hold` asks for more.
    pub fn fit_to_lease(&self, work: Duration, client: &Client, held: &Held) -> Duration {
        let knobs = &self.setup.knobs;
        match client.remaining_lease(held) {
            Some(remaining) if !client.renews && knobs.hold <= knobs.lease / 2 => {
                work.min(remaining / 2)
            }
            _ => work,
        }
    }

    async fn run_client(self: Arc<Self>, index: usize, mut rng: StdRng) -> Result<()> {
        let (mut keys, mut next_choice) = (Vec::new(), Instant::now());
        let reenters = self.clients[index].lock().await.can_reenter();
        while let Some(due) =
            self.stopping.run_until_cancelled(self.pace.await_turn(&mut rng)).await
        {
            if Instant::now() >= next_choice {
                keys = self.choose_keys(&mut rng);
                next_choice = Instant::now() + KEY_AFFINITY.mul_f64(rng.random_range(0.5..1.5));
            }
            let reentries = match rng.random_range(0..10) {
                _ if !reenters => 0,
                0 => 2,
                1 | 2 => 1,
                _ => 0,
            };
            let (share, downgrades) = (self.locks.generator)(&mut rng);
            let hold = self.setup.knobs.hold_range().draw(&mut rng);
            self.attempt(index, &keys, Attempt { due, share, downgrades, reentries, hold }).await?;
        }
        Ok(())
    }

    /// A MultiLock gets its keys in any order, so that clients' orders oppose.
    fn choose_keys(&self, rng: &mut StdRng) -> Vec<String> {
        let (fewest, most) = self.setup.keys_per_acquire().into_inner();
        let takes_most = self.setup.lock.takes_several_keys() && rng.random_ratio(1, 4);
        let chosen = index::sample(rng, self.keys.len(), if takes_most { most } else { fewest });
        chosen.into_iter().map(|index| self.keys[index].clone()).collect()
    }

    async fn attempt(
        &self,
        index: usize,
        keys: &[String],
        Attempt { due, share, downgrades, reentries, hold }: Attempt,
    ) -> Result<()> {
        let arrived = Instant::now();
        let worker = self.setup.worker_of(index as u64);
        let _passes = self.gates.pass(worker, keys).await;
        let mut client = self.clients[index].lock().await;
        // Time spent at a closed gate does not count as the lock's latency.
        let due = due.map(|due| due + arrived.elapsed());
        let preempted = || self.gates.preempted(worker, keys);
        let cancel = self.stopping.run_until_cancelled(preempted().then(|()| sleep(CANCEL_AFTER)));
        self.demand.lock().ask(index, keys);
        let entry = client
            .acquire(
                share,
                self.locks.guards_a_counter,
                due,
                keys,
                self.setup.knobs.wait,
                cancel.map(drop),
            )
            .await?;
        let Acquired::Granted(mut held) = entry else {
            self.demand.lock().refuse(index);
            if matches!(entry, Acquired::Failed) {
                sleep(PAUSE_AFTER_ERROR).await;
            }
            return Ok(());
        };
        self.demand.lock().grant(index);
        self.grants.fetch_add(keys.len() as u64, Ordering::Relaxed);
        if downgrades && client.can_downgrade() {
            client.downgrade(&mut held).await?;
        }
        for _ in 0..reentries {
            client.reenter(&mut held).await?;
        }
        let long_hold = keys.iter().find_map(|key| self.long_holds.lock().remove(key));
        let work = self.fit_to_lease(long_hold.unwrap_or_default().max(hold), &client, &held);
        if !work.is_zero() {
            // A long hold is there to test renewal, so the director has to wait for one.
            let preempted = async {
                if long_hold.is_some() {
                    sleep(self.setup.knobs.lease * 3 / 5).await;
                }
                preempted().await;
            };
            tokio::select! {
                () = sleep(work) => {}
                () = preempted => {}
                () = client.killed() => {}
                () = self.stopping.cancelled() => {}
            }
        }
        client.write(&held).await;
        client.release(held).await?;
        self.demand.lock().release(keys);
        Ok(())
    }
}
