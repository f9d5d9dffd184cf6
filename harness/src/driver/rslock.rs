//! The rslock crate's lock, as the worker hosts it. It polls, and its lease is fixed.

use std::future::pending;
use std::str::FromStr;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use rslock::{Lock, LockError, LockManager};

use super::hosted::{Acquiring, Entry, Locks, Refusal};
use crate::scenario::{LockKind, Topology};
use crate::worker::RSLOCK_VERSION;
use crate::worker::protocol::{Capability, Init, Introduction, UNSUPPORTED};

pub(super) struct Rslock {
    manager: LockManager,
    lease: Duration,
}

pub(super) struct Held {
    lock: Lock,
    deadline: Instant,
}

impl Rslock {
    pub(super) fn new(init: &Init, kind: LockKind, topology: Topology) -> Result<Self> {
        let is_single = (kind, topology) == (LockKind::Reentrant, Topology::Standalone);
        ensure!(kind == LockKind::Redlock || is_single, UNSUPPORTED);
        let clients = init.nodes.iter().map(|url| redis::Client::open(url.as_str()));
        let mut manager = LockManager::from_clients(clients.collect::<Result<_, _>>()?);
        // It can only be given both, so one that is left out gets the crate's default.
        let (count, delay) = (option(init, "retry_count")?, option(init, "retry_delay_ms")?);
        if count.is_some() || delay.is_some() {
            manager.set_retry(count.unwrap_or(3), Duration::from_millis(delay.unwrap_or(200)));
        }
        Ok(Self { manager, lease: Duration::from_millis(init.lease_ms) })
    }
}

fn option<T: FromStr>(init: &Init, name: &str) -> Result<Option<T>> {
    let number = |value: &serde_json::Value| value.as_str()?.parse().ok();
    let read = |value| number(value).with_context(|| format!("{name} is no whole number"));
    init.options.get(name).map(read).transpose()
}

impl Locks for Rslock {
    type Entry = Held;

    fn introduction(&self) -> Introduction {
        use Capability::*;
        let library_version = Some(format!("rslock {RSLOCK_VERSION}"));
        Introduction { library_version, ..Introduction::new(&[Deadline, Cancel, NoSubscribe], &[]) }
    }

    fn acquire(
        &self,
        keys: &[String],
        wait: Duration,
        _queued: Box<dyn Fn() + Send + Sync>,
    ) -> Result<Acquiring<Held>> {
        let [key] = keys else { bail!(UNSUPPORTED) };
        let (key, manager, lease) = (key.clone(), self.manager.clone(), self.lease);
        let began = Instant::now();
        Ok(Box::pin(async move {
            loop {
                // The validity counts from a moment within the call, so its start errs early.
                let asked = Instant::now();
                match manager.lock(key.as_bytes(), lease).await {
                    Ok(lock) => {
                        let deadline = asked + Duration::from_millis(lock.validity_time as u64);
                        return Ok(Held { lock, deadline });
                    }
                    Err(LockError::Unavailable) if began.elapsed() < wait => {}
                    Err(LockError::Unavailable) => return Err(Refusal::Busy),
                    Err(error) => return Err(Refusal::Unknown(error.to_string())),
                }
            }
        }))
    }
}

impl Entry for Held {
    fn token(&self, _key: &str) -> Option<u64> {
        None
    }

    fn deadline(&self) -> Instant {
        self.deadline
    }

    fn is_lost(&self) -> bool {
        false
    }

    async fn next_deadline(&self, _known: Instant) -> Option<Instant> {
        pending().await
    }

    async fn reenter(&self) -> Result<Self, Refusal> {
        Err(Refusal::Failed(UNSUPPORTED.to_owned()))
    }

    /// The crate does not say whether it worked.
    async fn release(self) -> Result<(), Refusal> {
        self.lock.release().await;
        Ok(())
    }
}
