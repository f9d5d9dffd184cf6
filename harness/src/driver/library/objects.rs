//! The library's data objects.

use std::collections::HashMap;
use std::convert::Infallible;
use std::time::{Duration, Instant};

use lockstorm_locks::Client;
use lockstorm_locks::collections::{DelayedQueue, Map};
use lockstorm_protocol::driver::Call;
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{connect_one, error, with_timeouts};
use crate::driver::{Acquire, Capability, Driver, Error, Init, Introduction};

const CACHE_BYTES: usize = 1 << 16;
const LOCK_WAIT: Duration = Duration::from_millis(100);
/// A worker is not told when an object is no longer used.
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

#[derive(Clone, Copy, Deserialize, PartialEq)]
#[serde(rename_all = "kebab-case")]
enum Kind {
    Latch,
    AtomicLong,
    Bucket,
    Map,
    CachedMap,
    Set,
    List,
    Queue,
    DelayedQueue,
}

pub(super) struct Objects {
    client: Client,
    kind: Kind,
    staleness: Duration,
    introduction: Introduction,
    caches: Kept<Map<String, i64>>,
    movers: Kept<DelayedQueue<i64>>,
}

/// It has no value if the operation was not done.
type Outcome = lockstorm_locks::Result<Option<Value>>;

impl Driver for Objects {
    type Hold = Infallible;

    async fn connect(init: &Init) -> Result<Self, Error> {
        Ok(Self {
            kind: serde_json::from_value(json!(init.workload)).map_err(|_| Error::Unsupported)?,
            client: connect_one(init).await?,
            staleness: Duration::from_millis(init.staleness_ms.unwrap_or(0)),
            introduction: Introduction::new(&with_timeouts(init, &[Capability::ReplicaAcks]), &[]),
            caches: Kept(Mutex::default()),
            movers: Kept(Mutex::default()),
        })
    }

    fn introduction(&self) -> Introduction {
        self.introduction.clone()
    }

    async fn acquire(&self, _: Acquire) -> Result<Infallible, Error> {
        Err(Error::Unsupported)
    }

    async fn call(&self, call: Call) -> Result<Value, Error> {
        let outcome = match self.kind {
            Kind::Latch => self.latch(&call).await,
            Kind::AtomicLong => self.atomic_long(&call).await,
            Kind::Bucket => self.bucket(&call).await,
            Kind::Map | Kind::CachedMap => self.map(&call).await,
            Kind::Set | Kind::List => self.sequence(&call).await,
            Kind::Queue | Kind::DelayedQueue => self.queue(&call).await,
        };
        outcome.map_err(error)?.ok_or_else(|| Error::Failed(format!("{} was not done", call.f)))
    }

    async fn shutdown(&self) {
        self.client.shutdown().await;
    }
}

impl Objects {
    async fn latch(&self, call @ Call { f, key, .. }: &Call) -> Outcome {
        let latch = self.client.count_down_latch(key);
        Ok(Some(match &**f {
            "read" => json!(latch.count().await?),
            "set" => json!(latch.try_set_count(number(call) as u32).await?),
            "count-down" => json!(latch.count_down().await?),
            "await" => json!(latch.wait_timeout(wait(call)).await?),
            "delete" => json!(latch.delete().await?),
            _ => return Ok(None),
        }))
    }

    async fn atomic_long(&self, call @ Call { f, key, .. }: &Call) -> Outcome {
        let (long, (old, new)) = (self.client.atomic_long(key), pair(call));
        Ok(Some(match &**f {
            "read" => json!(long.get().await?),
            "write" => json!(long.set(number(call)).await?),
            "add" => json!(long.add(number(call)).await?),
            "cas" => json!(long.compare_and_set(old.unwrap_or(0), new.unwrap_or(0)).await?),
            "delete" => json!(long.delete().await?),
            _ => return Ok(None),
        }))
    }

    async fn bucket(&self, call @ Call { f, key, value, .. }: &Call) -> Outcome {
        let (bucket, (old, new)) = (self.client.bucket::<i64>(key), pair(call));
        Ok(Some(match (&**f, value.as_i64()) {
            ("read", _) => json!(bucket.get().await?),
            ("write", Some(number)) => json!(bucket.set(number).await?),
            ("write" | "delete", None) => json!(bucket.delete().await.map(drop)?),
            ("write-for", _) => json!(bucket.set_for(number(call), span(call)).await?),
            ("cas", _) => json!(bucket.compare_and_set(old.as_ref(), new.as_ref()).await?),
            _ => return Ok(None),
        }))
    }

    async fn map(&self, call @ Call { f, key, value, .. }: &Call) -> Outcome {
        let ((name, key), (old, new)) = (key.split_once('/').unwrap_or((key, "")), pair(call));
        let map = match self.client.map::<String, i64>(name) {
            plain if self.kind != Kind::CachedMap || f == "silent-write" => plain,
            plain => self.caches.get(name, || plain.with_near_cache(self.staleness, CACHE_BYTES)),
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
            (Kind::Set, "add") => json!(set.insert(number(call)).await.map(drop)?),
            (Kind::Set, "read") => json!(set.pages().collect().await?),
            (Kind::Set, "delete") => json!(set.delete().await?),
            (_, "append") => json!(list.push(number(call)).await.map(drop)?),
            (_, "read") => json!(list.pages().collect().await?),
            (_, "delete") => json!(list.delete().await?),
            _ => return Ok(None),
        }))
    }

    async fn queue(&self, call @ Call { f, key, .. }: &Call) -> Outcome {
        let queue = self.client.queue::<i64>(key);
        let delayed = (self.kind != Kind::Queue)
            .then(|| self.movers.get(key, || self.client.delayed_queue(key)));
        Ok(Some(match (&**f, delayed) {
            ("enqueue", None) => json!(queue.push(number(call)).await?),
            ("enqueue", Some(delayed)) => json!(delayed.push(number(call), span(call)).await?),
            ("pending", Some(delayed)) => json!(delayed.pending().await?),
            ("dequeue", _) => json!(queue.pop().await?),
            ("take", _) => json!(queue.take_timeout(wait(call)).await?),
            ("delete", _) => json!(queue.delete().await?),
            _ => return Ok(None),
        }))
    }
}

fn number(call: &Call) -> i64 {
    call.value.get(0).unwrap_or(&call.value).as_i64().unwrap_or(0)
}

fn pair(call: &Call) -> (Option<i64>, Option<i64>) {
    (call.value[0].as_i64(), call.value[1].as_i64())
}

/// Returns a delay, or a time to live.
fn span(call: &Call) -> Duration {
    Duration::from_nanos(call.value[1].as_u64().unwrap_or(0))
}

fn wait(call: &Call) -> Duration {
    Duration::from_millis(call.wait_ms)
}
