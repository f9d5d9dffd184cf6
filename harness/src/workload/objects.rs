//! The clients of a data object.
//!
//! Five clients share an object until it has seen about 200 operations or 10 unknown outcomes, and
//! then take a fresh one, so that a search can decide each. A used object is read to its end only
//! between faults: what a failover loses shows only afterwards.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, AtomicI64, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Weak};
use std::time::Duration;

use anyhow::Result;
use parking_lot::Mutex;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use serde_json::Value;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::{Client, PAUSE_AFTER_ERROR, Pace, moves};
use crate::scenario::{Scenario, WorkloadKind};
use crate::store::Recorder;
use crate::supervisor::Supervisor;
use crate::worker::Worker;
use crate::worker::protocol::{Call, Kind};

const CLIENTS_PER_OBJECT: usize = 5;
const MOST_OPERATIONS: u64 = 200;
/// A cache needs no search, and must live for long enough to be too stale.
const MOST_CACHED_OPERATIONS: u64 = 3000;
const MOST_UNKNOWN: u64 = 10;
/// How long the last objects may take to be read.
const LAST_AUDITS: Duration = Duration::from_secs(30);

/// An object in use. It joins the used ones when its last operation has ended.
struct Subject {
    name: String,
    keys: Vec<String>,
    operations: AtomicU64,
    unknown: AtomicU64,
    traffic: Weak<Traffic>,
}

impl Drop for Subject {
    fn drop(&mut self) {
        if let Some(traffic) = self.traffic.upgrade() {
            traffic.used.lock().push_back(std::mem::take(&mut self.name));
        }
    }
}

pub struct Traffic {
    kind: WorkloadKind,
    pause: Duration,
    pace: Pace,
    /// The workload's keys serve as hash tags, so that a fault can be aimed at an object's server.
    tags: Vec<String>,
    focus: Mutex<Option<String>>,
    /// One for each group of clients.
    subjects: Vec<Mutex<Option<Arc<Subject>>>>,
    used: Mutex<VecDeque<String>>,
    is_calm: AtomicBool,
    last_number: AtomicI64,
    successes: AtomicU64,
    stopping: CancellationToken,
    running: TaskTracker,
}

impl Traffic {
    pub(super) fn start(
        scenario: &Scenario,
        workers: &[Arc<Worker>],
        recorder: &Arc<Recorder>,
        supervisor: &Supervisor,
    ) -> Arc<Self> {
        let groups = scenario.knobs.concurrency.div_ceil(CLIENTS_PER_OBJECT);
        let traffic = Arc::new(Self {
            kind: scenario.workload,
            pause: scenario.knobs.hold,
            pace: Pace::new(scenario.knobs.rate),
            tags: scenario.key_names(),
            focus: Mutex::default(),
            subjects: (0..groups).map(|_| Mutex::default()).collect(),
            used: Mutex::default(),
            is_calm: AtomicBool::new(true),
            last_number: AtomicI64::new(0),
            successes: AtomicU64::new(0),
            stopping: CancellationToken::new(),
            running: TaskTracker::new(),
        });
        let mut seeds = StdRng::seed_from_u64(!scenario.seed);
        for (index, client) in Client::all(scenario, workers, recorder).enumerate() {
            let work = Arc::clone(&traffic).run_client(
                client,
                index / CLIENTS_PER_OBJECT,
                StdRng::from_rng(&mut seeds),
            );
            supervisor.spawn(traffic.running.track_future(work));
        }
        traffic
    }

    pub(super) fn successes(&self) -> u64 {
        self.successes.load(Relaxed)
    }

    /// With a `key`, every client moves to an object on that key's server.
    pub fn begin_fault(&self, key: Option<&str>) {
        self.is_calm.store(false, Relaxed);
        *self.focus.lock() = key.map(str::to_owned);
        if key.is_some() {
            self.subjects.iter().for_each(|subject| *subject.lock() = None);
        }
    }

    pub fn end_fault(&self) {
        *self.focus.lock() = None;
        self.is_calm.store(true, Relaxed);
    }

    pub(super) async fn stop(&self) {
        self.stopping.cancel();
        self.running.close();
        self.running.wait().await;
    }

    async fn run_client(
        self: Arc<Self>,
        mut client: Client,
        group: usize,
        mut rng: StdRng,
    ) -> Result<()> {
        let mut seen = Value::Null;
        while let Some(due) = self.stopping.run_until_cancelled(self.await_turn(&mut rng)).await {
            match self.is_calm.load(Relaxed).then(|| self.next_used()).flatten() {
                Some(used) => self.audit(&mut client, used).await?,
                None => {
                    self.act(&mut client, self.subject(group), due, &mut seen, &mut rng).await?
                }
            }
        }
        // Whoever is the last to let go of an object finds it among the used ones.
        *self.subjects[group].lock() = None;
        let deadline = Instant::now() + LAST_AUDITS;
        while let Some(used) = self.next_used().filter(|_| Instant::now() < deadline) {
            self.audit(&mut client, used).await?;
        }
        Ok(())
    }

    fn next_used(&self) -> Option<String> {
        self.used.lock().pop_front()
    }

    async fn await_turn(&self, rng: &mut StdRng) -> Option<Instant> {
        if !self.pause.is_zero() {
            sleep(self.pause.mul_f64(rng.random_range(0.0..2.0))).await;
        }
        self.pace.await_turn(rng).await
    }

    fn subject(self: &Arc<Self>, group: usize) -> Arc<Subject> {
        let most = if self.kind == WorkloadKind::CachedMap {
            MOST_CACHED_OPERATIONS
        } else {
            MOST_OPERATIONS
        };
        let mut current = self.subjects[group].lock();
        current.take_if(|it| {
            it.operations.fetch_add(1, Relaxed) >= most || it.unknown.load(Relaxed) >= MOST_UNKNOWN
        });
        Arc::clone(current.get_or_insert_with(|| {
            let tag = self
                .focus
                .lock()
                .clone()
                .unwrap_or_else(|| self.tags[group % self.tags.len()].clone());
            let name = format!("{{{tag}}}:{}", self.fresh_number());
            let (keys, traffic) = (moves::keys_of(self.kind, &name), Arc::downgrade(self));
            Arc::new(Subject {
                name,
                keys,
                operations: AtomicU64::new(1),
                unknown: AtomicU64::new(0),
                traffic,
            })
        }))
    }

    fn fresh_number(&self) -> i64 {
        self.last_number.fetch_add(1, Relaxed) + 1
    }

    async fn act(
        &self,
        client: &mut Client,
        subject: Arc<Subject>,
        due: Option<Instant>,
        seen: &mut Value,
        rng: &mut StdRng,
    ) -> Result<()> {
        let call = moves::choose(self.kind, &subject.keys, self.fresh_number(), seen, rng);
        let (f, argument) = (call.f.clone(), call.value.clone());
        let answer = client.call(call, due).await?;
        subject.unknown.fetch_add(u64::from(answer.kind == Kind::Info), Relaxed);
        drop(subject);
        if answer.kind == Kind::Ok {
            self.successes.fetch_add(1, Relaxed);
            *seen = moves::seen_after(&f, argument, answer.value);
        } else {
            sleep(PAUSE_AFTER_ERROR).await;
        }
        Ok(())
    }

    /// An object that cannot be read now goes back among the used ones.
    async fn audit(&self, client: &mut Client, object: String) -> Result<()> {
        let keys = moves::keys_of(self.kind, &object);
        for key in &keys {
            if !self.read_out(client, key).await? {
                sleep(PAUSE_AFTER_ERROR).await;
                self.used.lock().push_back(object);
                return Ok(());
            }
        }
        client.discard(&object, &keys).await
    }

    async fn read_out(&self, client: &mut Client, key: &str) -> Result<bool> {
        let mut ask = async |f| {
            let answer = client.call(Call::new(f, key, Value::Null), None).await?;
            anyhow::Ok((answer.kind == Kind::Ok).then_some(answer.value))
        };
        match self.kind {
            WorkloadKind::DelayedQueue if ask("pending").await? != Some(0.into()) => Ok(false),
            WorkloadKind::Queue | WorkloadKind::DelayedQueue => {
                // A queue that never empties must not keep the run from ending.
                for _ in 0..=MOST_OPERATIONS {
                    match ask("dequeue").await? {
                        Some(item) if !item.is_null() => {}
                        last => return Ok(last.is_some()),
                    }
                }
                Ok(false)
            }
            _ => Ok(ask("read").await?.is_some()),
        }
    }
}
