//! What the worker needs of a lock, be it the library's or a planted one.

use std::time::{Duration, Instant};

use anyhow::Result;
use futures_util::future::BoxFuture;

use crate::worker::protocol::Introduction;

pub(super) enum Refusal {
    Busy,
    NotOwner,
    /// It did not happen.
    Failed(String),
    /// It may have happened, or may yet.
    Unknown(String),
}

/// Dropping it cancels the acquire.
pub(super) type Acquiring<E> = BoxFuture<'static, Result<E, Refusal>>;

pub(super) trait Locks {
    type Entry: Entry;

    fn introduction(&self) -> Introduction;

    /// `queued` is called if the acquire joins a fair queue.
    fn acquire(
        &self,
        keys: &[String],
        wait: Duration,
        queued: Box<dyn Fn() + Send + Sync>,
    ) -> Result<Acquiring<Self::Entry>>;
}

/// One level of a hold. Dropping them all lets go of the lock.
pub(super) trait Entry: Send + Sized + Sync + 'static {
    fn token(&self, key: &str) -> Option<u64>;

    fn deadline(&self) -> Instant;

    fn is_lost(&self) -> bool;

    /// The next deadline after `known`, or `None` once the hold is lost.
    fn next_deadline(&self, known: Instant) -> impl Future<Output = Option<Instant>> + Send;

    fn reenter(&self) -> impl Future<Output = Result<Self, Refusal>> + Send;

    /// A second hold, on the read side of a write lock.
    fn as_reader(&self) -> impl Future<Output = Result<Self, Refusal>> + Send {
        async { Err(Refusal::Failed("this is no write lock".into())) }
    }

    fn release(self) -> impl Future<Output = Result<(), Refusal>> + Send;
}
