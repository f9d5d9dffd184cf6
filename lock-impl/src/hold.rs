//! A granted lock, from the outermost acquire to the last release: its deadline and its depth.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};

use futures_util::future::join_all;
use tokio::sync::watch;

use crate::claim::{Claim, Tenure};
use crate::error::{Error, ErrorKind, Result};
use crate::runtime::{self, Instant};
use crate::stake::Stake;
use crate::telemetry;

/// Why a hold ended.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
#[non_exhaustive]
pub enum Loss {
    /// The deadline passed: the lease was fixed, or no renewal was confirmed in time.
    Expired,
    /// Redis no longer has the lock, after a failover, a restart, an eviction or a forced unlock.
    Vanished,
    /// The hold reached its [maximum](crate::Lock::max_hold).
    HeldTooLong,
    /// Its last guard is gone. Only a future that outlives the guards sees this.
    Released,
}

impl fmt::Display for Loss {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Expired => "its lease ran out",
            Self::Vanished => "Redis no longer has it",
            Self::HeldTooLong => "it reached its maximum hold",
            Self::Released => "it was released",
        })
    }
}

#[derive(Clone, Copy, Eq, PartialEq)]
struct Standing {
    deadline: Instant,
    loss: Option<Loss>,
}

pub(crate) struct Hold {
    /// Never empty.
    pub(crate) stakes: Vec<Stake>,
    since: Instant,
    must_end: Option<Instant>,
    standing: watch::Sender<Standing>,
    depth: AtomicU32,
    /// Keeps writes of the depth in order.
    writing_depth: tokio::sync::Mutex<()>,
    warned: AtomicBool,
}

impl Hold {
    pub(crate) fn begin(stakes: Vec<Stake>) -> Arc<Self> {
        let since = Instant::now();
        let must_end = stakes.iter().filter_map(|stake| stake.part.terms.max_hold).min();
        let must_end = must_end.map(|limit| since + limit);
        let deadline = deadline_of(&stakes, must_end).unwrap_or(since);
        let hold = Arc::new(Self {
            stakes,
            since,
            must_end,
            standing: watch::Sender::new(Standing { deadline, loss: None }),
            depth: AtomicU32::new(1),
            writing_depth: tokio::sync::Mutex::new(()),
            warned: AtomicBool::new(false),
        });
        for claim in hold.claims() {
            claim.client.watchdog().watch(&hold, claim);
        }
        hold
    }

    pub(crate) fn name(&self) -> &str {
        &self.stakes[0].part.name
    }

    fn claims(&self) -> impl Iterator<Item = &Arc<Claim>> {
        self.stakes.iter().flat_map(|stake| &stake.claims)
    }

    pub(crate) fn deadline(&self) -> Instant {
        self.standing.borrow().deadline
    }

    pub(crate) fn depth(&self) -> u32 {
        self.depth.load(Ordering::Acquire)
    }

    /// Brings the standing up to date with the clock and the claims. A loss is final: a renewal
    /// that is confirmed after the deadline revives nothing.
    pub(crate) fn review(&self) -> Option<Loss> {
        let mut newly_lost = None;
        self.standing.send_if_modified(|standing| {
            if standing.loss.is_some() {
                return false;
            }
            let before = *standing;
            let now = Instant::now();
            if now >= before.deadline {
                let capped = Some(before.deadline) == self.must_end;
                standing.loss = Some(if capped { Loss::HeldTooLong } else { Loss::Expired });
            } else {
                standing.deadline =
                    deadline_of(&self.stakes, self.must_end).unwrap_or(now).max(now);
                standing.loss = (standing.deadline == now).then_some(Loss::Vanished);
            }
            newly_lost = standing.loss;
            *standing != before
        });
        if let Some(loss) = newly_lost {
            telemetry::lost(self.name(), loss);
        }
        self.standing.borrow().loss
    }

    pub(crate) fn check(&self) -> Result<()> {
        let loss = self.review().filter(|&loss| loss != Loss::Released);
        loss.map_or(Ok(()), |loss| Err(self.lost_error(loss)))
    }

    pub(crate) fn lost_error(&self, loss: Loss) -> Error {
        Error::new(ErrorKind::Lost, format!("lock {:?} was lost: {loss}", self.name()))
    }

    /// Resolves when the deadline is later than `known`, or the hold is lost.
    pub(crate) async fn outlasts(&self, known: Instant) -> std::result::Result<Instant, Loss> {
        let mut changes = self.standing.subscribe();
        loop {
            if let Some(loss) = self.review() {
                return Err(loss);
            }
            let deadline = self.deadline();
            if deadline > known {
                return Ok(deadline);
            }
            _ = runtime::timeout_at(deadline, changes.changed()).await;
        }
    }

    /// When this becomes a long hold.
    pub(crate) fn warning_time(&self) -> Option<Instant> {
        self.since.checked_add(self.stakes[0].part.home().settings().long_hold_warning)
    }

    pub(crate) fn warn_if_long(&self) {
        let is_long = self.warning_time().is_some_and(|time| time <= Instant::now());
        if is_long && !self.warned.swap(true, Ordering::Relaxed) {
            tracing::warn!(lock = self.name(), held = ?self.since.elapsed(), "lock held for a long time");
        }
    }

    pub(crate) fn enter(&self) {
        self.depth.fetch_add(1, Ordering::AcqRel);
    }

    /// Lowers the depth. The future does the rest, and must be run to its end.
    pub(crate) fn leave(self: Arc<Self>) -> impl Future<Output = Result<()>> {
        let held = self.check();
        let last = self.depth.fetch_sub(1, Ordering::AcqRel) == 1;
        if last {
            self.standing.send_modify(|standing| _ = standing.loss.get_or_insert(Loss::Released));
            self.claims().for_each(|claim| claim.client.watchdog().forget(claim));
            self.warn_if_long();
            telemetry::released(self.since.elapsed());
        }
        // The future runs on one client, but every client's shutdown must wait for it.
        let owed = Vec::from_iter(self.claims().map(|claim| claim.client.tasks().owe()));
        async move {
            let _owed = owed;
            if !last {
                return Box::pin(self.write_depth()).await;
            }
            if let [only] = &self.stakes[..] {
                return held.and(only.release().await);
            }
            let released = Box::pin(join_all(self.stakes.iter().map(Stake::release))).await;
            held.and(released.into_iter().collect())
        }
    }

    /// The count in Redis is for onlookers, so only a loss makes this fail.
    pub(crate) async fn write_depth(&self) -> Result<()> {
        self.check()?;
        let writing = async {
            let _in_order = self.writing_depth.lock().await;
            let depth = self.depth().max(1);
            join_all(self.stakes.iter().map(|stake| async move {
                let votes = stake.vote(|claim| claim.set_count(depth)).await;
                for (server, _) in votes.said(false) {
                    stake.claims[server].deny();
                }
            }))
            .await;
        };
        _ = runtime::timeout_at(self.deadline(), writing).await;
        self.check()
    }
}

fn deadline_of(stakes: &[Stake], must_end: Option<Instant>) -> Option<Instant> {
    match stakes.iter().map(Stake::tenure).min()? {
        Tenure::Until(deadline) => Some(must_end.map_or(deadline, |limit| limit.min(deadline))),
        Tenure::Denied(_) | Tenure::Unconfirmed => None,
    }
}
