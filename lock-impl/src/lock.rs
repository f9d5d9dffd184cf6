//! A lock's description, and the ways to acquire it.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use tracing::Instrument;

use crate::error::Result;
use crate::guard::Guard;
use crate::hold::Hold;
use crate::lock_spec::{Callback, LockSpec};
use crate::runtime::Instant;
use crate::settings::LockOptions;
use crate::waiting::Wait;
use crate::{Few, multi, telemetry};

/// A lock that can be acquired any number of times. Making one does not touch Redis.
///
/// Every acquire is a new owner, even through the same `Lock` in the same task. To enter a lock
/// that you hold, use [`Guard::reenter`]. Every future here may be dropped at any point.
#[derive(Clone, Debug)]
#[must_use = "a lock does nothing until it is acquired"]
pub struct Lock {
    pub(crate) specs: Few<LockSpec>,
}

impl Lock {
    pub(crate) fn of(spec: LockSpec) -> Self {
        Self { specs: Few::from_buf([spec]) }
    }

    /// A MultiLock: all of `locks` or none, whatever their kinds, clients and order.
    ///
    /// Members keep their own options, unless you set others on the result. A lock that is listed
    /// twice is taken once.
    pub fn multi(locks: impl IntoIterator<Item = Self>) -> Self {
        let mut specs = locks.into_iter().flat_map(|lock| lock.specs).collect();
        multi::sort_and_merge(&mut specs);
        Self { specs }
    }

    /// Gives each grant a [fencing token](Guard::token), from a permanent counter in Redis. Read
    /// locks and permits are shared, so they get none. For a token that is no `Option`, use
    /// [`into_fenced`](Self::into_fenced).
    pub fn fenced(mut self) -> Self {
        self.specs.iter_mut().for_each(|spec| spec.options.fenced = spec.kind.is_exclusive());
        self
    }

    /// Sets a lease, of 100 ms to 30 days, that is renewed at every third of its length.
    pub fn lease(self, lease: Duration) -> Self {
        self.with_options(|options| (options.lease, options.renewed) = (lease, true))
    }

    /// Sets a lease, of 100 ms to 30 days, that only [`Guard::extend`] makes longer.
    pub fn fixed_lease(self, lease: Duration) -> Self {
        self.with_options(|options| (options.lease, options.renewed) = (lease, false))
    }

    /// Ends a hold as lost once it has lasted `limit`, so that hung work is not renewed for ever.
    pub fn max_hold(self, limit: Duration) -> Self {
        self.with_options(|options| options.max_hold = Some(limit))
    }

    /// Calls `notify` once Redis has given an acquire its place in a fair lock's queue. Whoever
    /// asks after that comes later. It runs in the acquiring task, and must not block.
    pub fn on_queued(mut self, notify: impl Fn() + Send + Sync + 'static) -> Self {
        let callback = Callback(Arc::new(notify));
        self.specs.iter_mut().for_each(|spec| spec.on_queued = Some(callback.clone()));
        self
    }

    fn with_options(mut self, change: impl Fn(&mut LockOptions)) -> Self {
        self.specs.iter_mut().for_each(|spec| change(&mut spec.options));
        self
    }

    /// Waits until the lock is granted.
    ///
    /// # Errors
    /// An outage is returned once the client's [retries](crate::ClientBuilder::retry_attempts)
    /// are used up; any other error at once.
    pub async fn acquire(&self) -> Result<Guard> {
        self.acquire_within(Wait::FOREVER).await
    }

    /// Makes one whole attempt. It never passes the waiters of a fair lock.
    ///
    /// On a silent server it lasts the client's response timeout (3 s), plus its connect timeout
    /// (10 s) if it has to connect, and any wait for replicas. A reset connection or a redirection
    /// starts those again. For a tighter bound, use [`acquire_timeout`](Self::acquire_timeout).
    ///
    /// # Errors
    /// [`Busy`](crate::ErrorKind::Busy) if the lock is taken, and another kind if Redis failed.
    pub async fn try_acquire(&self) -> Result<Guard> {
        self.acquire_within(Wait::one_attempt()).await
    }

    /// Waits for at most `wait`, which may be zero. An attempt under way by then gets up to half a
    /// second more, plus the timeout for replica acknowledgements if any are needed. A fair waiter
    /// that Redis has refused gets as long again for a last attempt, by which it leaves the queue.
    ///
    /// # Errors
    /// Returns the last attempt's error, which is [`Busy`](crate::ErrorKind::Busy) only if Redis
    /// said that the lock was taken.
    pub async fn acquire_timeout(&self, wait: Duration) -> Result<Guard> {
        self.acquire_within(Wait::of(wait)).await
    }

    async fn acquire_within(&self, wait: Wait) -> Result<Guard> {
        for spec in &self.specs {
            spec.validate()?;
            // A MultiLock checks all its names first, so that a bad one fails before any member is
            // taken. A single lock's name is checked by its acquire.
            if self.specs.len() > 1 {
                spec.clients.iter().try_for_each(|client| client.layout(&spec.name).map(drop))?;
            }
        }
        let clients = self.specs.iter().flat_map(|spec| spec.clients.iter());
        let _shutdown_token = Few::from_iter(clients.map(|client| client.tasks().delay_shutdown()));
        let span =
            tracing::debug_span!("acquire", lock = self.specs.first().map(|spec| &*spec.name));
        let began = Instant::now();
        let quorum_leases = pin!(multi::acquire(&self.specs, wait)).instrument(span.clone()).await;
        span.in_scope(|| telemetry::acquire_ended(began.elapsed(), quorum_leases.as_ref().err()));
        Ok(Guard::new(Hold::begin(quorum_leases?)))
    }
}
