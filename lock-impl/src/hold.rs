//! A granted lock, from the outermost acquire to the last release: its deadline and its depth.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::time::Duration;

use futures_util::future::join_all;
use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::error::{Error, ErrorKind, Result};
use crate::node_lease::{NodeLease, Validity};
use crate::quorum_lease::QuorumLease;
use crate::runtime::{self, Instant};
use crate::{Few, telemetry};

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
struct HoldState {
    deadline: Instant,
    loss: Option<Loss>,
}

pub(crate) struct Hold {
    /// A MultiLock has one for each member, and any other lock exactly one.
    pub(crate) quorum_leases: Few<QuorumLease>,
    since: Instant,
    max_hold_deadline: Option<Instant>,
    state: Mutex<HoldState>,
    changed: Notify,
    depth: AtomicU32,
    /// This is locked while the depth is written to Redis, to keep those writes in order.
    writing_depth: tokio::sync::Mutex<()>,
    warned: AtomicBool,
    /// Whether the last guard leaves the keys to expire.
    keeps_keys: AtomicBool,
}

impl Hold {
    pub(crate) fn begin(quorum_leases: Few<QuorumLease>) -> Arc<Self> {
        let since = Instant::now();
        let max_hold_deadline = quorum_leases
            .iter()
            .filter_map(|quorum_lease| quorum_lease.spec.options.max_hold)
            .min();
        let max_hold_deadline = max_hold_deadline.map(|limit| since + limit);
        let deadline = deadline_of(&quorum_leases, max_hold_deadline).unwrap_or(since);
        let hold = Arc::new(Self {
            quorum_leases,
            since,
            max_hold_deadline,
            state: Mutex::new(HoldState { deadline, loss: None }),
            changed: Notify::new(),
            depth: AtomicU32::new(1),
            writing_depth: tokio::sync::Mutex::new(()),
            warned: AtomicBool::new(false),
            keeps_keys: AtomicBool::new(false),
        });
        hold.quorum_leases.iter().for_each(|quorum_lease| hold.watch(quorum_lease));
        hold
    }

    fn watch(self: &Arc<Self>, quorum_lease: &QuorumLease) {
        for node_lease in &quorum_lease.node_leases {
            node_lease.client.watchdog().watch(self, node_lease);
        }
    }

    pub(crate) fn name(&self) -> &str {
        &self.quorum_leases[0].spec.name
    }

    pub(crate) fn node_leases(&self) -> impl Iterator<Item = &Arc<NodeLease>> {
        self.quorum_leases.iter().flat_map(|quorum_lease| &quorum_lease.node_leases)
    }

    pub(crate) fn deadline(&self) -> Instant {
        self.state.lock().deadline
    }

    pub(crate) fn depth(&self) -> u32 {
        self.depth.load(Ordering::Acquire)
    }

    /// Updates the state from the clock and the leases, and returns the loss if there is one. A
    /// loss is final, even if a renewal is confirmed after the deadline.
    pub(crate) fn refresh(&self) -> Option<Loss> {
        let mut state = self.state.lock();
        let before = *state;
        if before.loss.is_some() {
            return before.loss;
        }
        let now = Instant::now();
        if now >= before.deadline {
            let capped = Some(before.deadline) == self.max_hold_deadline;
            state.loss = Some(if capped { Loss::HeldTooLong } else { Loss::Expired });
        } else {
            state.deadline =
                deadline_of(&self.quorum_leases, self.max_hold_deadline).unwrap_or(now).max(now);
            state.loss = (state.deadline == now).then_some(Loss::Vanished);
        }
        let after = *state;
        drop(state);
        if after != before {
            self.changed.notify_waiters();
        }
        after.loss.inspect(|&loss| telemetry::lost(self.name(), loss))
    }

    pub(crate) fn check(&self) -> Result<()> {
        let loss = self.refresh().filter(|&loss| loss != Loss::Released);
        loss.map_or(Ok(()), |loss| Err(self.lost_error(loss)))
    }

    pub(crate) fn lost_error(&self, loss: Loss) -> Error {
        Error::new(ErrorKind::Lost, format!("lock {:?} was lost: {loss}", self.name()))
    }

    /// Resolves when the deadline is later than `known`, or the hold is lost.
    pub(crate) async fn wait_for_deadline_past(
        &self,
        known: Instant,
    ) -> std::result::Result<Instant, Loss> {
        loop {
            let changed = self.changed.notified();
            if let Some(loss) = self.refresh() {
                return Err(loss);
            }
            let deadline = self.deadline();
            if deadline > known {
                return Ok(deadline);
            }
            _ = runtime::timeout_at(deadline, changed).await;
        }
    }

    pub(crate) fn warning_time(&self) -> Option<Instant> {
        self.since
            .checked_add(self.quorum_leases[0].spec.first_client().settings().long_hold_warning)
    }

    pub(crate) fn warn_if_long(&self) {
        let is_long = self.warning_time().is_some_and(|time| time <= Instant::now());
        if is_long && !self.warned.swap(true, Ordering::Relaxed) {
            tracing::warn!(lock = self.name(), held = ?self.since.elapsed(), "lock held for a long time");
        }
    }

    /// Extends each fixed lease. The future must be run to its end, or a confirmed extension might
    /// not move the deadline.
    pub(crate) async fn extend(self: Arc<Self>, lease: Duration) -> Result<()> {
        let extend = async |quorum_lease: &QuorumLease| {
            let result = quorum_lease.extend(lease).await;
            if self.refresh().is_none() {
                self.watch(quorum_lease);
            }
            result
        };
        let fixed = self.quorum_leases.iter().filter(|it| !it.spec.options.renewed);
        let results = join_all(fixed.map(extend)).await;
        self.check()?;
        results.into_iter().collect()
    }

    pub(crate) fn keep_keys(&self) {
        self.keeps_keys.store(true, Ordering::Release);
    }

    pub(crate) fn enter(&self) {
        self.depth.fetch_add(1, Ordering::AcqRel);
    }

    /// Lowers the depth at once. The returned future updates Redis, and must be run to its end.
    pub(crate) fn leave(self: Arc<Self>) -> impl Future<Output = Result<()>> {
        let held = self.check();
        let last = self.depth.fetch_sub(1, Ordering::AcqRel) == 1;
        let keeps_keys = self.keeps_keys.load(Ordering::Acquire);
        if last && keeps_keys {
            self.node_leases().for_each(|node_lease| node_lease.disown());
        }
        if last {
            self.state.lock().loss.get_or_insert(Loss::Released);
            self.changed.notify_waiters();
            self.node_leases()
                .for_each(|node_lease| node_lease.client.watchdog().forget(node_lease));
            self.warn_if_long();
            telemetry::released(self.since.elapsed());
        }
        // The future runs on one client, but every client's shutdown must wait for it.
        let shutdown_tokens = Few::from_iter(
            self.node_leases().map(|node_lease| node_lease.client.tasks().delay_shutdown()),
        );
        async move {
            let _shutdown_tokens = shutdown_tokens;
            if !last {
                return Box::pin(self.write_depth()).await;
            }
            if keeps_keys {
                return held;
            }
            if let [only] = &self.quorum_leases[..] {
                return held.and(only.release().await);
            }
            let released =
                Box::pin(join_all(self.quorum_leases.iter().map(QuorumLease::release))).await;
            held.and(released.into_iter().collect())
        }
    }

    /// The hold count in Redis is only informational, so this fails only if the hold is lost.
    pub(crate) async fn write_depth(&self) -> Result<()> {
        self.check()?;
        let writing = async {
            let _in_order = self.writing_depth.lock().await;
            let depth = self.depth().max(1);
            join_all(self.quorum_leases.iter().map(|quorum_lease| async move {
                let votes = quorum_lease.vote(|node_lease| node_lease.set_count(depth)).await;
                for (server, _) in votes.voted(false) {
                    quorum_lease.node_leases[server].deny();
                }
            }))
            .await;
        };
        _ = runtime::timeout_at(self.deadline(), writing).await;
        self.check()
    }
}

fn deadline_of(
    quorum_leases: &[QuorumLease],
    max_hold_deadline: Option<Instant>,
) -> Option<Instant> {
    match quorum_leases.iter().map(QuorumLease::validity).min()? {
        Validity::Until(deadline) => {
            Some(max_hold_deadline.map_or(deadline, |limit| limit.min(deadline)))
        }
        Validity::Denied(_) | Validity::Unconfirmed => None,
    }
}
