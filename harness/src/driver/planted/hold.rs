//! A granted lock, and the watchdog that renews it.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::{Duration, Instant};

use tokio::sync::watch;
use tokio::task::AbortHandle;
use tokio::time::{sleep, timeout_at};

use super::owner::{Attempt, Owner, Release};
use super::{Bug, Family, counted};
use crate::driver::{Error, Hold};

const PAUSE_BEFORE_RETRY: Duration = Duration::from_millis(50);

#[derive(Clone, Copy)]
struct Lease {
    deadline: Instant,
    is_lost: bool,
}

struct Grant {
    owner: Owner,
    token: Option<u64>,
    depth: AtomicU64,
    lease: watch::Sender<Lease>,
    watchdog: AbortHandle,
    /// Redis has answered the last release.
    is_settled: AtomicBool,
}

pub(in crate::driver) struct Level(Arc<Grant>);

impl Level {
    pub(super) fn outermost(owner: Owner, token: Option<u64>, lease_began: Instant) -> Self {
        let lease =
            watch::Sender::new(Lease { deadline: deadline(&owner, lease_began), is_lost: false });
        let watchdog = tokio::spawn(keep_renewing(owner.clone(), lease.clone())).abort_handle();
        let (depth, is_settled) = (1.into(), false.into());
        Self(Arc::new(Grant { owner, token, depth, lease, watchdog, is_settled }))
    }
}

/// It allows 1% for the drift of clocks, and 2 ms for the server's rounding.
fn deadline(owner: &Owner, sent: Instant) -> Instant {
    sent + (owner.lock.lease * 99 / 100).saturating_sub(Duration::from_millis(2))
}

async fn keep_renewing(owner: Owner, lease: watch::Sender<Lease>) {
    if !owner.lock.renews {
        return;
    }
    let mut pause = owner.lock.lease / 3;
    loop {
        sleep(pause).await;
        let (sent, limit) = (Instant::now(), lease.borrow().deadline);
        if sent >= limit {
            break;
        }
        pause = match timeout_at(limit.into(), owner.renew()).await {
            Ok(Ok(false)) | Err(_) => break,
            Ok(Err(_)) if !owner.has(Bug::SilentLoss) => PAUSE_BEFORE_RETRY,
            Ok(_) => {
                lease.send_modify(|lease| lease.deadline = deadline(&owner, sent));
                owner.lock.lease / 3
            }
        };
    }
    lease.send_modify(|lease| lease.is_lost = true);
}

impl Hold for Level {
    fn token(&self, _: &str) -> Option<u64> {
        self.0.token
    }

    fn deadline(&self) -> Option<Instant> {
        Some(self.0.lease.borrow().deadline)
    }

    fn is_lost(&self) -> bool {
        self.0.lease.borrow().is_lost
    }

    async fn next_deadline(&self, known: Instant) -> Option<Instant> {
        let mut news = self.0.lease.subscribe();
        let lease = *news.wait_for(|lease| lease.is_lost || lease.deadline > known).await.ok()?;
        (!lease.is_lost).then_some(lease.deadline)
    }

    async fn reenter(&self) -> Result<Self, Error> {
        let Grant { owner, depth, .. } = &*self.0;
        if owner.lock.spec.family != Family::Counted {
            return Err(Error::Unsupported);
        }
        match counted::enter(owner, depth.load(Relaxed) + 1).await {
            Ok(Attempt::Granted { .. }) => {
                depth.fetch_add(1, Relaxed);
                Ok(Self(Arc::clone(&self.0)))
            }
            Ok(Attempt::Busy(_)) => Err(Error::Busy),
            Err(error) => Err(Error::Unknown(error.to_string())),
        }
    }

    /// As in Redisson, the watchdog runs for as long as Redis says that the lock is still held.
    async fn release(self) -> Result<(), Error> {
        let depth = self.0.depth.fetch_sub(1, Relaxed) - 1;
        let released = self.0.owner.release(depth).await;
        let released = released.map_err(|error| Error::Unknown(error.to_string()))?;
        if depth == 0 {
            self.0.is_settled.store(true, Relaxed);
            if released != Release::StillHeld {
                self.0.watchdog.abort();
            }
        }
        if released == Release::NotOwner { Err(Error::NotOwner) } else { Ok(()) }
    }
}

impl Drop for Grant {
    fn drop(&mut self) {
        if !*self.is_settled.get_mut() {
            self.watchdog.abort();
            let owner = self.owner.clone();
            tokio::spawn(async move { owner.release(0).await });
        }
    }
}
