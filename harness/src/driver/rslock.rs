//! The rslock crate's lock. It polls, and its lease is fixed.
//!
//! The crate takes a server's error for a refusal, and a release of its says nothing. So the driver
//! asks the servers itself before it answers `busy`, or calls a release `ok`.

use std::str::FromStr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rslock::{Lock, LockError, LockManager};

use super::majority_check::MajorityCheck;
use super::{Acquire, Capability, Driver, Error, Hold, Init, Introduction};

/// `Cargo.toml` pins this version, and the driver's manifest names it.
const LIBRARY: &str = "rslock 0.10.0";

pub(super) struct Rslock {
    manager: LockManager,
    lease: Duration,
    servers: Arc<MajorityCheck>,
}

pub(super) struct Held {
    lock: Lock,
    deadline: Instant,
    servers: Arc<MajorityCheck>,
}

fn option<T: FromStr>(init: &Init, name: &str) -> Result<Option<T>, Error> {
    let number = |value: &serde_json::Value| value.as_str()?.parse().ok();
    let read =
        |value| number(value).ok_or_else(|| Error::Failed(format!("{name} is no whole number")));
    init.options.get(name).map(read).transpose()
}

impl Driver for Rslock {
    type Hold = Held;

    async fn connect(init: &Init) -> Result<Self, Error> {
        let setup = (init.lock.as_str(), init.topology.as_str());
        if !matches!(setup, ("redlock", "independent") | ("reentrant", "standalone")) {
            return Err(Error::Unsupported);
        }
        let clients = init.nodes.iter().map(|url| redis::Client::open(url.as_str()));
        let clients: Vec<_> = clients.collect::<Result<_, _>>()?;
        let servers = Arc::new(MajorityCheck::new(&clients));
        let mut manager = LockManager::from_clients(clients);
        // It can only be given both, so one that is left out gets the crate's default.
        let (count, delay) = (option(init, "retry_count")?, option(init, "retry_delay_ms")?);
        if count.is_some() || delay.is_some() {
            manager.set_retry(count.unwrap_or(3), Duration::from_millis(delay.unwrap_or(200)));
        }
        Ok(Self { manager, lease: Duration::from_millis(init.lease_ms), servers })
    }

    fn introduction(&self) -> Introduction {
        use Capability::*;
        Introduction::new(&[Deadline, Cancel, NoSubscribe], &[]).library_version(LIBRARY)
    }

    async fn acquire(&self, request: Acquire) -> Result<Held, Error> {
        let (key, began) = (request.key()?, Instant::now());
        loop {
            // The validity counts from a moment within the call, so its start errs early.
            let asked = Instant::now();
            match self.manager.lock(key.as_bytes(), self.lease).await {
                Ok(lock) => {
                    let deadline = asked + Duration::from_millis(lock.validity_time as u64);
                    return Ok(Held { lock, deadline, servers: Arc::clone(&self.servers) });
                }
                Err(LockError::Unavailable) if began.elapsed() < request.wait => {}
                Err(LockError::Unavailable) => {
                    return self.servers.takes_writes().await.and(Err(Error::Busy));
                }
                Err(error) => return Err(error.into()),
            }
        }
    }
}

impl Hold for Held {
    async fn release(self) -> Result<(), Error> {
        self.lock.release().await;
        self.servers.answers().await
    }

    fn deadline(&self) -> Option<Instant> {
        Some(self.deadline)
    }
}
