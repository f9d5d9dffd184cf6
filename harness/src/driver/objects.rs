//! The library's data objects, as the worker hosts them.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use lockstorm_locks::Client;
use lockstorm_locks::collections::{DelayedQueue, Map};
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::hosted::Refusal;
use super::library::{builders, refusal};
use super::say;
use super::tenant::refused;
use crate::scenario::WorkloadKind::{
    self, AtomicLong, Bucket, CachedMap, ExpirableSemaphore, Latch, List, Lock, Queue, ReadWrite,
    Semaphore, Set,
};
use crate::scenario::{STALENESS, Topology};
use crate::worker::protocol::{Call, Init, Message};

const CACHE_BYTES: usize = 1 << 16;
const LOCK_WAIT: Duration = Duration::from_millis(100);
/// No worker is told when an object is done with.
const FORGET_AFTER: Duration = Duration::from_secs(2);

/// Handles that must outlive a call: a cache, or a mover.
struct Kept<T>(Mutex<HashMap<String, (Instant, T)>>);

impl<T: Clone> Kept<T> {
    fn get(&self, name: &str, open: impl FnOnce() -> T) -> T {
        let mut handles = self.0.lock();
        if !handles.contains_key(name) {
            handles.retain(|_, (used, _)| used.elapsed() < FORGET_AFTER);
        }
        let (used, handle) =
            handles.entry(name.to_owned()).or_insert_with(|| (Instant::now(), open()));
        *used = Instant::now();
        handle.clone()
    }
}

pub(super) struct Objects {
    pub(super) client: Client,
    pub(super) kind: WorkloadKind,
    pub(super) fixed_lease: Option<Duration>,
    /// The semaphores that are known to have been set up.
    pub(super) stocked: Mutex<HashSet<String>>,
    caches: Kept<Map<String, i64>>,
    movers: Kept<DelayedQueue<i64>>,
}

type Outcome = lockstorm_locks::Result<Option<Value>>;

impl Objects {
    pub(super) async fn connect(init: &Init, topology: Topology) -> Result<Arc<Self>> {
        let client =
            builders(init, topology)?.next().context("`nodes` is empty")?.connect().await?;
        let fixed_lease = (!init.renew).then_some(Duration::from_millis(init.lease_ms));
        let (stocked, caches, movers) =
            (Mutex::default(), Kept(Mutex::default()), Kept(Mutex::default()));
        Ok(Arc::new(Self { client, kind: init.workload, fixed_lease, stocked, caches, movers }))
    }

    pub(super) async fn answer(self: Arc<Self>, id: u64, call: Call) {
        let outcome = match self.kind {
            Semaphore | ExpirableSemaphore => {
                self.available(&call.key).await.map(|count| Some(count.into()))
            }
            Latch => self.latch(&call).await,
            AtomicLong => self.atomic_long(&call).await,
            Bucket => self.bucket(&call).await,
            WorkloadKind::Map | CachedMap => self.map(&call).await,
            Set | List => self.sequence(&call).await,
            Queue | WorkloadKind::DelayedQueue => self.queue(&call).await,
            Lock | ReadWrite => Ok(None),
        };
        say(&match outcome {
            Ok(Some(value)) => Message { value, ..Message::ok(id) },
            Ok(None) => refused(id, Refusal::Failed(format!("{} was not done", call.f))),
            Err(error) => refused(id, refusal(error)),
        });
    }

    async fn latch(&self, call @ Call { f, key, .. }: &Call) -> Outcome {
        let latch = self.client.count_down_latch(key);
        Ok(Some(match &**f {
            "read" => json!(latch.count().await?),
            "set" => json!(latch.try_set_count(call.number() as u32).await?),
            "count-down" => json!(latch.count_down().await?),
            "await" => json!(latch.wait_timeout(call.wait()).await?),
            "delete" => json!(latch.delete().await?),
            _ => return Ok(None),
        }))
    }

    async fn atomic_long(&self, call @ Call { f, key, .. }: &Call) -> Outcome {
        let (long, (old, new)) = (self.client.atomic_long(key), call.pair());
        Ok(Some(match &**f {
            "read" => json!(long.get().await?),
            "write" => json!(long.set(call.number()).await?),
            "add" => json!(long.add(call.number()).await?),
            "cas" => json!(long.compare_and_set(old.unwrap_or(0), new.unwrap_or(0)).await?),
            "delete" => json!(long.delete().await?),
            _ => return Ok(None),
        }))
    }

    async fn bucket(&self, call @ Call { f, key, value, .. }: &Call) -> Outcome {
        let (bucket, (old, new)) = (self.client.bucket::<i64>(key), call.pair());
        Ok(Some(match (&**f, value.as_i64()) {
            ("read", _) => json!(bucket.get().await?),
            ("write", Some(number)) => json!(bucket.set(number).await?),
            ("write" | "delete", None) => json!(bucket.delete().await.map(drop)?),
            ("write-for", _) => json!(bucket.set_for(call.number(), call.span()).await?),
            ("cas", _) => json!(bucket.compare_and_set(old.as_ref(), new.as_ref()).await?),
            _ => return Ok(None),
        }))
    }

    async fn map(&self, call @ Call { f, key, value, .. }: &Call) -> Outcome {
        let ((name, key), (old, new)) = (key.split_once('/').unwrap_or((key, "")), call.pair());
        let map = match self.client.map::<String, i64>(name) {
            plain if self.kind != CachedMap || f == "silent-write" => plain,
            plain => self.caches.get(name, || plain.with_near_cache(STALENESS, CACHE_BYTES)),
        };
        Ok(Some(match (&**f, value.as_i64()) {
            ("read", _) => json!(map.get(key).await?),
            ("replica-read", _) => json!(map.reading_replicas().get(key).await?),
            ("write" | "silent-write", Some(number)) => {
                json!(map.insert(key, number).await.map(drop)?)
            }
            ("write", None) => json!(map.remove(key).await.map(drop)?),
            ("cas", _) => json!(map.compare_and_set(key, old.as_ref(), new.as_ref()).await?),
            ("locked-write", Some(number)) => {
                // Whatever became of the acquire, nothing was written to the map.
                let Ok(_guard) = map.lock(key)?.acquire_timeout(LOCK_WAIT).await else {
                    return Ok(None);
                };
                json!(map.swap(key, number).await.map(drop)?)
            }
            ("delete", _) => json!(map.delete().await?),
            _ => return Ok(None),
        }))
    }

    async fn sequence(&self, call @ Call { f, key, .. }: &Call) -> Outcome {
        let (set, list) = (self.client.set::<i64>(key), self.client.list::<i64>(key));
        Ok(Some(match (self.kind, &**f) {
            (Set, "add") => json!(set.insert(call.number()).await.map(drop)?),
            (Set, "read") => json!(set.pages().collect().await?),
            (Set, "delete") => json!(set.delete().await?),
            (_, "append") => json!(list.push(call.number()).await.map(drop)?),
            (_, "read") => json!(list.pages().collect().await?),
            (_, "delete") => json!(list.delete().await?),
            _ => return Ok(None),
        }))
    }

    async fn queue(&self, call @ Call { f, key, .. }: &Call) -> Outcome {
        let queue = self.client.queue::<i64>(key);
        let delayed =
            (self.kind != Queue).then(|| self.movers.get(key, || self.client.delayed_queue(key)));
        Ok(Some(match (&**f, delayed) {
            ("enqueue", None) => json!(queue.push(call.number()).await?),
            ("enqueue", Some(delayed)) => json!(delayed.push(call.number(), call.span()).await?),
            ("pending", Some(delayed)) => json!(delayed.pending().await?),
            ("dequeue", _) => json!(queue.pop().await?),
            ("take", _) => json!(queue.take_timeout(call.wait()).await?),
            ("delete", _) => json!(queue.delete().await?),
            _ => return Ok(None),
        }))
    }
}

impl Call {
    fn number(&self) -> i64 {
        self.value.get(0).unwrap_or(&self.value).as_i64().unwrap_or(0)
    }

    fn pair(&self) -> (Option<i64>, Option<i64>) {
        (self.value[0].as_i64(), self.value[1].as_i64())
    }

    fn span(&self) -> Duration {
        Duration::from_nanos(self.value[1].as_u64().unwrap_or(0))
    }

    fn wait(&self) -> Duration {
        Duration::from_millis(self.wait_ms)
    }
}
