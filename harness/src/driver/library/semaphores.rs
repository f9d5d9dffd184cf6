//! The library's two semaphores.

use std::collections::HashSet;
use std::time::Duration;

use lockstorm_locks::{Client, ErrorKind, Guard, Lock, Permits};
use lockstorm_protocol::driver::Call;
use parking_lot::Mutex;
use serde_json::Value;

use super::{connect_one, error, fixed_lease, leased, release_error, with_timeouts};
use crate::driver::{Acquire, Capability, Driver, Error, Hold, Init, Introduction};

/// The harness expects the key itself to be free between two holds, so the permits go elsewhere.
fn name(key: &str) -> String {
    format!("{{{key}}}:permits")
}

struct Semaphores {
    client: Client,
    permits: u32,
    /// The semaphores that are known to have been set up.
    initialised: Mutex<HashSet<String>>,
    introduction: Introduction,
}

impl Semaphores {
    async fn connect(init: &Init, introduction: Introduction) -> Result<Self, Error> {
        Ok(Self {
            client: connect_one(init).await?,
            permits: init.permits.ok_or_else(|| Error::failed("`permits` is missing"))?,
            initialised: Mutex::default(),
            introduction,
        })
    }

    /// Like an application, it sets a semaphore up before its first use. It does so again after a
    /// refusal, in case Redis has forgotten it.
    async fn acquire<T>(
        &self,
        key: &str,
        acquire: impl Future<Output = lockstorm_locks::Result<T>>,
    ) -> Result<T, Error> {
        if !self.initialised.lock().contains(key) {
            self.initialise(key).await.map_err(Error::failed)?;
        }
        let result = acquire.await;
        if result.as_ref().is_err_and(|error| error.kind() == ErrorKind::Busy) {
            self.initialised.lock().remove(key);
        }
        result.map_err(error)
    }

    /// Both kinds keep their count in the same way.
    async fn initialise(&self, key: &str) -> lockstorm_locks::Result<()> {
        self.client.semaphore(name(key)).try_set_permits(self.permits).await?;
        self.initialised.lock().insert(key.to_owned());
        Ok(())
    }

    /// It counts as the expirable kind does, which takes expired permits back first.
    async fn available(&self, key: &str) -> Result<Value, Error> {
        self.initialise(key).await.map_err(error)?;
        Ok(self.client.expirable_semaphore(name(key)).available().await.map_err(error)?.into())
    }
}

pub(super) struct Plain(Semaphores);

impl Driver for Plain {
    type Hold = Permits;

    async fn connect(init: &Init) -> Result<Self, Error> {
        use Capability::*;
        let capabilities = with_timeouts(init, &[Semaphore, Cancel, ReplicaAcks]);
        Semaphores::connect(init, Introduction::new(&capabilities, &[])).await.map(Self)
    }

    fn introduction(&self) -> Introduction {
        self.0.introduction.clone()
    }

    async fn acquire(&self, request: Acquire) -> Result<Permits, Error> {
        let (key, count) = (request.key()?, request.share.permits.unwrap_or(1));
        let semaphore = self.0.client.semaphore(name(key));
        match request.wait {
            Duration::ZERO => self.0.acquire(key, semaphore.try_acquire(count)).await,
            wait => self.0.acquire(key, semaphore.acquire_timeout(count, wait)).await,
        }
    }

    async fn call(&self, call: Call) -> Result<Value, Error> {
        self.0.available(&call.key).await
    }

    async fn shutdown(&self) {
        self.0.client.shutdown().await;
    }
}

impl Hold for Permits {
    async fn release(self) -> Result<(), Error> {
        Permits::release(self).await.map_err(release_error)
    }
}

pub(super) struct Expirable {
    semaphores: Semaphores,
    fixed_lease: Option<Duration>,
}

impl Driver for Expirable {
    type Hold = Guard;

    async fn connect(init: &Init) -> Result<Self, Error> {
        use Capability::*;
        let introduction =
            leased(init, &[ExpirableSemaphore, Deadline, Renew, Cancel, ReplicaAcks]);
        let semaphores = Semaphores::connect(init, introduction).await?;
        Ok(Self { semaphores, fixed_lease: fixed_lease(init) })
    }

    fn introduction(&self) -> Introduction {
        self.semaphores.introduction.clone()
    }

    async fn acquire(&self, request: Acquire) -> Result<Guard, Error> {
        let (key, count) = (request.key()?, request.share.permits.unwrap_or(1));
        let lock = self.semaphores.client.expirable_semaphore(name(key)).permits(count);
        let lock = self.fixed_lease.into_iter().fold(lock, Lock::fixed_lease);
        self.semaphores.acquire(key, super::acquire(&lock, request.wait)).await
    }

    async fn call(&self, call: Call) -> Result<Value, Error> {
        self.semaphores.available(&call.key).await
    }

    async fn shutdown(&self) {
        self.semaphores.client.shutdown().await;
    }
}
