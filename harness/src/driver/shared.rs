//! The read-write lock and the semaphores, as the worker hosts them.

use std::future::pending;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use lockstorm_locks::{ErrorKind, Lock, Permits};
use tokio_util::task::TaskTracker;

use super::hosted::{Entry, Refusal};
use super::library::{refusal, release_refusal};
use super::objects::Objects;
use super::tenant::{Tenant, Ticket};
use crate::scenario::{PERMITS, WorkloadKind};
use crate::worker::protocol::{Capability, Introduction, Mode, Share, UNSUPPORTED};

/// The key itself stays free, as the harness expects between two holds.
fn semaphore_name(key: &str) -> String {
    format!("{{{key}}}:permits")
}

impl Objects {
    pub(super) fn introduction(&self) -> Introduction {
        use Capability::*;
        let capabilities: &[_] = match self.kind {
            WorkloadKind::ReadWrite => &[Reentrant, Deadline, Renew, Cancel, ReplicaAcks],
            WorkloadKind::ExpirableSemaphore => &[Deadline, Renew, Cancel, ReplicaAcks],
            WorkloadKind::Semaphore => &[Cancel, ReplicaAcks],
            _ => &[ReplicaAcks],
        };
        Introduction::new(capabilities, &[])
    }

    pub(super) fn admit(
        self: &Arc<Self>,
        ticket: Ticket,
        wait: Duration,
        share: Share,
        tasks: &TaskTracker,
    ) -> Result<Tenant> {
        let [key] = &ticket.keys[..] else { bail!("give one `key`") };
        let (objects, key, count) = (Arc::clone(self), key.clone(), share.permits.unwrap_or(1));
        let lock = match (self.kind, share.mode) {
            (WorkloadKind::ReadWrite, Some(Mode::Read)) => self.client.read_lock(&key),
            (WorkloadKind::ReadWrite, _) => self.client.write_lock(&key),
            (WorkloadKind::ExpirableSemaphore, _) => {
                self.client.expirable_semaphore(semaphore_name(&key)).permits(count)
            }
            (WorkloadKind::Semaphore, _) => {
                let semaphore = self.client.semaphore(semaphore_name(&key));
                let acquiring = async move {
                    objects.stocked(&key, semaphore.acquire_timeout(count, wait)).await
                };
                return Ok(Tenant::start(Box::pin(acquiring), ticket, tasks));
            }
            _ => bail!(UNSUPPORTED),
        };
        let lock = self.fixed_lease.into_iter().fold(lock, Lock::fixed_lease);
        let acquiring = async move { objects.stocked(&key, lock.acquire_timeout(wait)).await };
        Ok(Tenant::start(Box::pin(acquiring), ticket, tasks))
    }

    /// Like an application, it sets a semaphore up before its first use. It does so again after a
    /// refusal, in case Redis has forgotten it.
    async fn stocked<T>(
        &self,
        key: &str,
        acquire: impl Future<Output = lockstorm_locks::Result<T>>,
    ) -> Result<T, Refusal> {
        if self.kind.has_permits() && !self.stocked.lock().contains(key) {
            self.stock(key).await.map_err(|error| Refusal::Failed(error.to_string()))?;
        }
        let result = acquire.await;
        if result.as_ref().is_err_and(|error| error.kind() == ErrorKind::Busy) {
            self.stocked.lock().remove(key);
        }
        result.map_err(refusal)
    }

    /// Both kinds keep their count in the same way.
    async fn stock(&self, key: &str) -> lockstorm_locks::Result<()> {
        self.client.semaphore(semaphore_name(key)).try_set_permits(PERMITS).await?;
        self.stocked.lock().insert(key.to_owned());
        Ok(())
    }

    /// Only the expirable kind's count takes expired permits back first.
    pub(super) async fn available(&self, key: &str) -> lockstorm_locks::Result<i64> {
        self.stock(key).await?;
        self.client.expirable_semaphore(semaphore_name(key)).available().await
    }
}

impl Entry for Permits {
    fn token(&self, _: &str) -> Option<u64> {
        None
    }

    /// It declares no deadline, so this is never read.
    fn deadline(&self) -> Instant {
        Instant::now()
    }

    fn is_lost(&self) -> bool {
        false
    }

    async fn next_deadline(&self, _: Instant) -> Option<Instant> {
        pending().await
    }

    async fn reenter(&self) -> Result<Self, Refusal> {
        Err(Refusal::Failed("permits cannot be reentered".into()))
    }

    async fn release(self) -> Result<(), Refusal> {
        Permits::release(self).await.map_err(release_refusal)
    }
}
