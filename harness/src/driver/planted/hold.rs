//! A granted lock, and the watchdog that renews it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use tokio::sync::watch;
use tokio::task::AbortHandle;
use tokio::time::{sleep, timeout_at};

use super::claim::{Attempt, Claim, Release};
use super::counted;
use crate::driver::hosted::{Entry, Refusal};
use crate::scenario::Family;
use crate::scenario::LockKind::BrokenSilentLoss;
use crate::worker::protocol::UNSUPPORTED;

const PAUSE_BEFORE_RETRY: Duration = Duration::from_millis(50);

#[derive(Clone, Copy)]
struct Lease {
    deadline: Instant,
    is_lost: bool,
}

struct Hold {
    claim: Claim,
    token: Option<u64>,
    depth: AtomicU64,
    lease: watch::Sender<Lease>,
    watchdog: AbortHandle,
    /// Redis has answered the last release.
    is_settled: AtomicBool,
}

pub(in crate::driver) struct Level(Arc<Hold>);

impl Level {
    pub(super) fn outermost(claim: Claim, token: Option<u64>, lease_began: Instant) -> Self {
        let lease =
            watch::Sender::new(Lease { deadline: deadline(&claim, lease_began), is_lost: false });
        let watchdog = tokio::spawn(keep_renewing(claim.clone(), lease.clone())).abort_handle();
        let (depth, is_settled) = (1.into(), false.into());
        Self(Arc::new(Hold { claim, token, depth, lease, watchdog, is_settled }))
    }
}

/// Less 1% for the drift of clocks, and 2 ms for the server's rounding.
fn deadline(claim: &Claim, sent: Instant) -> Instant {
    sent + (claim.lock.lease * 99 / 100).saturating_sub(Duration::from_millis(2))
}

async fn keep_renewing(claim: Claim, lease: watch::Sender<Lease>) {
    if !claim.lock.renews {
        return;
    }
    let mut pause = claim.lock.lease / 3;
    loop {
        sleep(pause).await;
        let (sent, limit) = (Instant::now(), lease.borrow().deadline);
        if sent >= limit {
            break;
        }
        pause = match timeout_at(limit.into(), claim.renew()).await {
            Ok(Ok(false)) | Err(_) => break,
            Ok(Err(_)) if !claim.is(BrokenSilentLoss) => PAUSE_BEFORE_RETRY,
            Ok(_) => {
                lease.send_modify(|lease| lease.deadline = deadline(&claim, sent));
                claim.lock.lease / 3
            }
        };
    }
    lease.send_modify(|lease| lease.is_lost = true);
}

impl Entry for Level {
    fn token(&self, _: &str) -> Option<u64> {
        self.0.token
    }

    fn deadline(&self) -> Instant {
        self.0.lease.borrow().deadline
    }

    fn is_lost(&self) -> bool {
        self.0.lease.borrow().is_lost
    }

    async fn next_deadline(&self, known: Instant) -> Option<Instant> {
        let mut news = self.0.lease.subscribe();
        let lease = *news.wait_for(|lease| lease.is_lost || lease.deadline > known).await.ok()?;
        (!lease.is_lost).then_some(lease.deadline)
    }

    async fn reenter(&self) -> Result<Self, Refusal> {
        let Hold { claim, depth, .. } = &*self.0;
        if claim.lock.family != Family::Counted {
            return Err(Refusal::Failed(UNSUPPORTED.into()));
        }
        match counted::enter(claim, depth.load(Relaxed) + 1).await {
            Ok(Attempt::Granted { .. }) => {
                depth.fetch_add(1, Relaxed);
                Ok(Self(Arc::clone(&self.0)))
            }
            Ok(Attempt::Busy(_)) => Err(Refusal::Busy),
            Err(error) => Err(Refusal::Unknown(error.to_string())),
        }
    }

    /// As in Redisson, the watchdog runs for as long as Redis says that the lock is still held.
    async fn release(self) -> Result<(), Refusal> {
        let depth = self.0.depth.fetch_sub(1, Relaxed) - 1;
        let released = self.0.claim.release(depth).await;
        let released = released.map_err(|error| Refusal::Unknown(error.to_string()))?;
        if depth == 0 {
            self.0.is_settled.store(true, Relaxed);
            if released != Release::StillHeld {
                self.0.watchdog.abort();
            }
        }
        if released == Release::NotOwner { Err(Refusal::NotOwner) } else { Ok(()) }
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        if !*self.is_settled.get_mut() {
            self.watchdog.abort();
            let claim = self.claim.clone();
            tokio::spawn(async move { claim.release(0).await });
        }
    }
}
