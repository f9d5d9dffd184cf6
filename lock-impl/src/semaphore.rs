//! Redisson's two semaphores. Permits are acquired by the same code as locks, so they wait and
//! resend in the same way.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use crate::client::Client;
use crate::error::Result;
use crate::lock::Lock;
use crate::lock_spec::{LockKind, LockSpec};
use crate::net::{Call, Reply};
use crate::object::Object;
use crate::quorum_lease::QuorumLease;
use crate::scripts;
use crate::settings::{LEASES, within};
use crate::waiting::{self, Wait};

impl Client {
    /// Redisson's `RSemaphore` called `name`.
    ///
    /// Do not use both `s` and `{s}` as names. They share the record of who holds permits.
    pub fn semaphore(&self, name: impl AsRef<str>) -> Semaphore {
        Semaphore(Counter { object: Object::new(self, name.as_ref()), is_expirable: false })
    }

    /// Redisson's `RPermitExpirableSemaphore` called `name`.
    ///
    /// Do not use both `s` and `{s}` as names. In Redisson's layout they share their leases, so
    /// one's expired permits can return to the other.
    pub fn expirable_semaphore(&self, name: impl AsRef<str>) -> ExpirableSemaphore {
        ExpirableSemaphore(Counter { object: Object::new(self, name.as_ref()), is_expirable: true })
    }
}

#[derive(Clone, Debug)]
struct Counter {
    object: Object,
    is_expirable: bool,
}

impl Counter {
    fn kind(&self) -> LockKind {
        if self.is_expirable { LockKind::ExpirablePermits(0) } else { LockKind::PlainPermits(0) }
    }

    fn call(&self, action: &str, number: i64) -> Result<Call> {
        let layout = self.object.layout()?;
        Ok(Call::new(&scripts::MANAGE_PERMITS, layout.slot, self.kind().keys(&layout))
            .bytes(action)
            .number(number)
            .joined(&layout.semaphore_channel())
            .bytes(self.object.client.publish_command())
            .flag(self.is_expirable))
    }

    async fn read(&self, statistic: &str) -> Result<i64> {
        let layout = self.object.layout()?;
        let call = Call::new(&scripts::INSPECT_PERMITS, layout.slot, self.kind().keys(&layout));
        Ok(self.object.read(call.bytes(statistic).flag(self.is_expirable)).await?.number)
    }

    async fn write(&self, action: &str, number: impl Into<i64>) -> Result<Reply> {
        self.object.write(self.call(action, number.into())?).await
    }

    async fn init_for(&self, count: u32, time_to_live: Duration) -> Result<bool> {
        within("the time to live", time_to_live, &LEASES)?;
        let call = self.call("init", count.into())?.number(time_to_live.as_millis());
        Ok(self.object.write(call).await?.yes)
    }

    fn spec(&self, kind: LockKind) -> LockSpec {
        LockSpec::new(&self.object.name, kind, Arc::new([self.object.client.clone()]))
    }
}

/// A count of permits with no lease: those of a holder that dies never come back. Where that
/// matters, use an [`ExpirableSemaphore`]. A semaphore that was never set has none.
///
/// Every method fails if Redis does, and a write may end in an
/// [unknown outcome](crate::ErrorKind::UnknownOutcome).
#[derive(Clone, Debug)]
pub struct Semaphore(Counter);

impl Semaphore {
    /// Creates the semaphore with `count` permits unless it exists, and says whether it did.
    pub async fn try_set_permits(&self, count: u32) -> Result<bool> {
        Ok(self.0.write("init", count).await?.yes)
    }

    /// Like [`try_set_permits`](Self::try_set_permits), but the semaphore expires after
    /// `time_to_live`, which is 100 ms to 30 days.
    pub async fn try_set_permits_for(&self, count: u32, time_to_live: Duration) -> Result<bool> {
        self.0.init_for(count, time_to_live).await
    }

    /// Adds permits, or takes some away. This is Redisson's `release` too.
    pub async fn add_permits(&self, count: i32) -> Result<()> {
        self.0.write("add", count).await.map(drop)
    }

    /// Permanently takes all available permits, and returns their number.
    pub async fn drain(&self) -> Result<u64> {
        Ok(self.0.write("drain", 0).await?.number.try_into().unwrap_or(0))
    }

    /// The number of available permits. It is negative if permits were taken away while held.
    pub async fn available(&self) -> Result<i64> {
        self.0.read("available").await
    }

    /// Waits until it has `count` permits. Like [`Lock::acquire`], it may be dropped at any point.
    pub async fn acquire(&self, count: u32) -> Result<Permits> {
        self.acquire_within(count, Wait::FOREVER).await
    }

    /// Makes one whole attempt, as [`Lock::try_acquire`] does.
    pub async fn try_acquire(&self, count: u32) -> Result<Permits> {
        self.acquire_within(count, Wait::one_attempt()).await
    }

    /// Waits for at most `wait`, as [`Lock::acquire_timeout`] does. With zero, it makes one attempt.
    pub async fn acquire_timeout(&self, count: u32, wait: Duration) -> Result<Permits> {
        self.acquire_within(count, Wait::of(wait)).await
    }

    async fn acquire_within(&self, count: u32, wait: Wait) -> Result<Permits> {
        if count == 0 {
            return Ok(Permits(None));
        }
        let mut spec = self.0.spec(LockKind::PlainPermits(count));
        // These permits never expire, so their release is retried for the longest allowed lease.
        spec.options.lease = *LEASES.end();
        let _shutdown_token = spec.first_client().tasks().delay_shutdown();
        Ok(Permits(Some(waiting::acquire(&spec, wait).await?)))
    }
}

/// Permits of a [`Semaphore`]. Dropping them never blocks, and returns them in the background.
#[must_use = "dropping permits returns them"]
pub struct Permits(Option<QuorumLease>);

impl Permits {
    /// Returns the permits exactly once, however often the command has to be sent.
    ///
    /// # Errors
    /// [`Lost`](crate::ErrorKind::Lost) if Redis had forgotten that they were taken; none is then
    /// added. [`UnknownOutcome`](crate::ErrorKind::UnknownOutcome) if a lost reply hides whether it
    /// had. After an outage the client tries again by itself.
    pub async fn release(self) -> Result<()> {
        let Some(quorum_lease) = &self.0 else { return Ok(()) };
        let _shutdown_token = quorum_lease.spec.first_client().tasks().delay_shutdown();
        quorum_lease.release().await
    }

    /// Leaves the permits taken, for another client to [add](Semaphore::add_permits) again.
    pub fn forget(self) {
        self.0.iter().for_each(|quorum_lease| quorum_lease.node_leases[0].forget());
    }
}

impl fmt::Debug for Permits {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Permits").finish_non_exhaustive()
    }
}

/// A count of permits that are each held under a lease, on the server's clock. A semaphore that
/// was never set has none.
///
/// Every method fails if Redis does, and a write may end in an
/// [unknown outcome](crate::ErrorKind::UnknownOutcome).
#[derive(Clone, Debug)]
pub struct ExpirableSemaphore(Counter);

impl ExpirableSemaphore {
    /// Describes 1 to 10,000 permits, to be acquired all at once. They are held as a lock is: by a
    /// guard, under a renewed or a fixed lease, alone or in a MultiLock.
    pub fn permits(&self, count: u32) -> Lock {
        Lock::of(self.0.spec(LockKind::ExpirablePermits(count)))
    }

    /// Creates the semaphore with `count` permits unless it exists, and says whether it did.
    pub async fn try_set_permits(&self, count: u32) -> Result<bool> {
        Ok(self.0.write("init", count).await?.yes)
    }

    /// Like [`try_set_permits`](Self::try_set_permits), but the semaphore and its held permits
    /// expire after `time_to_live`, which is 100 ms to 30 days.
    pub async fn try_set_permits_for(&self, count: u32, time_to_live: Duration) -> Result<bool> {
        self.0.init_for(count, time_to_live).await
    }

    /// Makes the available and the held permits add up to `total`.
    pub async fn set_permits(&self, total: u32) -> Result<()> {
        self.0.write("total", total).await.map(drop)
    }

    /// Adds permits, or takes some away.
    pub async fn add_permits(&self, count: i32) -> Result<()> {
        self.0.write("add", count).await.map(drop)
    }

    /// The number of available permits. It is negative if permits were taken away while held.
    pub async fn available(&self) -> Result<i64> {
        self.0.read("available").await
    }

    /// The number of held permits whose leases have not expired.
    pub async fn held(&self) -> Result<u64> {
        Ok(self.0.read("leased").await?.unsigned_abs())
    }
}
