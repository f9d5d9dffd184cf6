//! A lock's description, and the ways to acquire it.

use std::sync::Arc;
use std::time::Duration;

use tracing::Instrument;

use crate::error::Result;
use crate::guard::Guard;
use crate::hold::Hold;
use crate::part::{Callback, Part};
use crate::runtime::Instant;
use crate::settings::Terms;
use crate::waiting::Wait;
use crate::{multi, telemetry};

/// A lock that can be acquired any number of times. Making one does not touch Redis.
///
/// Every acquire is a new owner, even through the same `Lock` in the same task. To enter a lock
/// that you hold, use [`Guard::reenter`]. Every future here may be dropped at any point.
#[derive(Clone, Debug)]
#[must_use = "a lock does nothing until it is acquired"]
pub struct Lock {
    pub(crate) parts: Vec<Part>,
}

impl Lock {
    pub(crate) fn of(part: Part) -> Self {
        Self { parts: vec![part] }
    }

    /// A MultiLock: all of `locks` or none, whatever their kinds, clients and order.
    ///
    /// Members keep their own terms, unless you set others on the result. A lock that is listed
    /// twice is taken once.
    pub fn multi(locks: impl IntoIterator<Item = Self>) -> Self {
        let mut parts = locks.into_iter().flat_map(|lock| lock.parts).collect();
        multi::arrange(&mut parts);
        Self { parts }
    }

    /// Gives each grant a [fencing token](Guard::token), from a counter that stays in Redis for
    /// good. Read locks and permits are shared, and get none.
    pub fn fenced(mut self) -> Self {
        self.parts.iter_mut().for_each(|part| part.terms.fenced = part.kind.is_exclusive());
        self
    }

    /// Holds under a lease that is renewed at every third of its length: 100 ms to 30 days.
    pub fn lease(self, lease: Duration) -> Self {
        self.with_terms(|terms| (terms.lease, terms.renewed) = (lease, true))
    }

    /// Holds under a lease that is never renewed: 100 ms to 30 days.
    pub fn fixed_lease(self, lease: Duration) -> Self {
        self.with_terms(|terms| (terms.lease, terms.renewed) = (lease, false))
    }

    /// Ends a hold as lost once it has lasted `limit`, so that hung work is not renewed for ever.
    pub fn max_hold(self, limit: Duration) -> Self {
        self.with_terms(|terms| terms.max_hold = Some(limit))
    }

    /// Calls `notify` once Redis has given an acquire its place in a fair lock's queue. Whoever
    /// asks after that comes later. It runs in the acquiring task, and must not block.
    pub fn on_queued(mut self, notify: impl Fn() + Send + Sync + 'static) -> Self {
        let callback = Callback(Arc::new(notify));
        self.parts.iter_mut().for_each(|part| part.on_queued = Some(callback.clone()));
        self
    }

    fn with_terms(mut self, change: impl Fn(&mut Terms)) -> Self {
        self.parts.iter_mut().for_each(|part| change(&mut part.terms));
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

    /// Makes one attempt. It never passes the waiters of a fair lock.
    ///
    /// # Errors
    /// [`Busy`](crate::ErrorKind::Busy) if the lock is taken, and another kind if Redis failed.
    pub async fn try_acquire(&self) -> Result<Guard> {
        self.acquire_timeout(Duration::ZERO).await
    }

    /// Waits for at most `wait`. An attempt under way by then gets up to half a second more,
    /// plus the timeout for replica acknowledgements if any are needed.
    ///
    /// # Errors
    /// That of the last attempt: [`Busy`](crate::ErrorKind::Busy) only if Redis said so.
    pub async fn acquire_timeout(&self, wait: Duration) -> Result<Guard> {
        self.acquire_within(Wait::of(wait)).await
    }

    async fn acquire_within(&self, wait: Wait) -> Result<Guard> {
        for part in &self.parts {
            part.validate()?;
            // One part's name is checked as it is taken; of several, none may be taken first.
            if self.parts.len() > 1 {
                part.clients.iter().try_for_each(|client| client.layout(&part.name).map(drop))?;
            }
        }
        let clients = self.parts.iter().flat_map(|part| part.clients.iter());
        let _clean_up = Vec::from_iter(clients.map(|client| client.tasks().owe()));
        let span =
            tracing::debug_span!("acquire", lock = self.parts.first().map(|part| &*part.name));
        let began = Instant::now();
        let stakes = multi::acquire(&self.parts, wait).instrument(span.clone()).await;
        span.in_scope(|| telemetry::acquire_ended(began.elapsed(), stakes.as_ref().err()));
        Ok(Guard::new(Hold::begin(stakes?)))
    }
}
