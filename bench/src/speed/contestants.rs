//! The locks that race.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use lockstorm_locks::{Client, RedLock};
use procfs::process::Process;
use redis::aio::MultiplexedConnection;
use rslock::{LockError, LockManager};

use super::foreign::{Foreign, busy_seconds};
use super::heat::{Course, Heat};

/// The library's default, given to all.
const LEASE: Duration = Duration::from_secs(30);

#[derive(Clone)]
pub(super) enum Contestant {
    /// Tasks are dealt out over the clients.
    Ours(Vec<Client>),
    OursFenced(Client),
    OurRedLock(RedLock),
    Rslock(LockManager),
    /// Two calls of an empty script, with its hash.
    Ceiling(MultiplexedConnection, String),
    Foreign(Arc<Foreign>),
}

impl Contestant {
    pub(super) fn rslock(urls: &[String], retry_delay: Option<Duration>) -> Self {
        let mut manager = LockManager::new(urls.to_vec());
        retry_delay.into_iter().for_each(|delay| manager.set_retry(3, delay));
        Self::Rslock(manager)
    }

    pub(super) async fn ceiling(url: &str) -> Result<Self> {
        let mut connection = redis::Client::open(url)?.get_multiplexed_async_connection().await?;
        let hash =
            redis::cmd("SCRIPT").arg("LOAD").arg("return 1").query_async(&mut connection).await?;
        Ok(Self::Ceiling(connection, hash))
    }

    /// Every wait that has begun is seen through, so a task that starves is counted.
    pub(super) async fn run(&self, course: Course, length: Duration) -> Result<Heat> {
        if let Self::Foreign(peer) = self {
            return peer.run(course, length);
        }
        let process = Process::myself()?;
        let before = busy_seconds(&process)?;
        // On keys of its own, since the subscriptions of the heat before linger for a moment.
        static HEATS: AtomicU32 = AtomicU32::new(0);
        let (heat, began) = (HEATS.fetch_add(1, Ordering::Relaxed), Instant::now());
        let tasks = (0..course.tasks).map(|task| {
            let (mut contestant, key) =
                (self.clone(), format!("lock{heat}:{}", task % course.keys));
            tokio::spawn(async move {
                let mut waits = Vec::new();
                while waits.is_empty() || began.elapsed() < length {
                    waits.push(contestant.turn(task, &key, course.hold).await?.as_secs_f64());
                }
                anyhow::Ok(waits)
            })
        });
        let mut waits = Vec::new();
        for task in Vec::from_iter(tasks) {
            waits.push(task.await??);
        }
        let (seconds, client_seconds) =
            (began.elapsed().as_secs_f64(), busy_seconds(&process)? - before);
        Ok(Heat { seconds, waits, client_seconds, server_seconds: 0.0 })
    }

    /// Locks, works and unlocks. Returns how long it waited.
    async fn turn(&mut self, task: usize, key: &str, hold: Duration) -> Result<Duration> {
        let asked = Instant::now();
        let work = async || {
            let waited = asked.elapsed();
            if !hold.is_zero() {
                // Tokio's own timer would round this up to two milliseconds.
                tokio::task::spawn_blocking(move || std::thread::sleep(hold)).await?;
            }
            anyhow::Ok(waited)
        };
        let lock = match self {
            Self::Ours(clients) => clients[task % clients.len()].lock(key),
            Self::OursFenced(client) => client.lock(key).fenced(),
            Self::OurRedLock(redlock) => redlock.lock(key),
            Self::Rslock(manager) => loop {
                match manager.lock(key.as_bytes(), LEASE).await {
                    Ok(lock) => {
                        let waited = work().await;
                        lock.release().await;
                        return waited;
                    }
                    Err(LockError::Unavailable) => {}
                    Err(error) => return Err(error.into()),
                }
            },
            Self::Ceiling(connection, hash) => {
                let mut call = redis::cmd("EVALSHA");
                call.arg(&*hash).arg(1).arg(key).exec_async(connection).await?;
                let waited = work().await;
                return call.exec_async(connection).await.map(|()| waited)?;
            }
            Self::Foreign(_) => bail!("this peer takes its turns in its own process"),
        };
        let guard = lock.acquire().await?;
        let waited = work().await;
        guard.release().await.map(|()| waited)?
    }
}
