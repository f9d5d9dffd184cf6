//! The library's locks.

use std::time::{Duration, Instant};

use futures_util::future::{join_all, try_join_all};
use lockstorm_locks::{Client, ClientBuilder, ErrorKind, Guard, Lock, RedLock};
use lockstorm_protocol::Mode;

use super::{builders, connect_one, error, fixed_lease, leased, release_error};
use crate::driver::{Acquire, Capability, Driver, Error, Hold, Init, Introduction};

enum Kind {
    Reentrant(Client),
    Fair(Client),
    ReadWrite(Client),
    /// On independent servers, it takes each name on every one.
    Multi(Vec<Client>),
    Redlock(RedLock),
}

pub(super) struct Locks {
    kind: Kind,
    fixed_lease: Option<Duration>,
    introduction: Introduction,
}

impl Driver for Locks {
    type Hold = Guard;

    async fn connect(init: &Init) -> Result<Self, Error> {
        use Capability::*;
        let kind = match init.lock.as_str() {
            _ if init.workload.as_deref() == Some("read-write") => {
                Kind::ReadWrite(connect_one(init).await?)
            }
            "reentrant" => Kind::Reentrant(connect_one(init).await?),
            "fair" => Kind::Fair(connect_one(init).await?),
            "multi" => {
                Kind::Multi(try_join_all(builders(init)?.map(ClientBuilder::connect)).await?)
            }
            "redlock" if init.topology == "independent" => {
                Kind::Redlock(RedLock::connect(builders(init)?).await?)
            }
            _ => return Err(Error::Unsupported),
        };
        let mut capabilities = vec![Reentrant, Tokens, Deadline, Renew, Cancel, ReplicaAcks];
        capabilities.extend((!init.renew).then_some(Extend));
        match kind {
            Kind::Fair(_) => capabilities.push(Fair),
            Kind::ReadWrite(_) => {
                capabilities.retain(|capability| *capability != Tokens);
                capabilities.extend([ReadWrite, Downgrade]);
            }
            _ => {}
        }
        let introduction = leased(init, &capabilities);
        Ok(Self { kind, fixed_lease: fixed_lease(init), introduction })
    }

    fn introduction(&self) -> Introduction {
        self.introduction.clone()
    }

    async fn acquire(&self, request: Acquire) -> Result<Guard, Error> {
        let lock = match &self.kind {
            Kind::Reentrant(client) => client.lock(request.key()?).fenced(),
            Kind::Fair(client) => {
                client.fair_lock(request.key()?).fenced().on_queued(request.on_queued())
            }
            Kind::ReadWrite(client) if request.share.mode == Some(Mode::Read) => {
                client.read_lock(request.key()?)
            }
            Kind::ReadWrite(client) => client.write_lock(request.key()?),
            Kind::Multi(clients) => {
                let on_each = |key| clients.iter().map(move |client| client.lock(key));
                Lock::multi(request.keys.iter().flat_map(on_each)).fenced()
            }
            Kind::Redlock(redlock) => redlock.lock(request.key()?).fenced(),
        };
        let lock = self.fixed_lease.into_iter().fold(lock, Lock::fixed_lease);
        super::acquire(&lock, request.wait).await.map_err(error)
    }

    async fn shutdown(&self) {
        match &self.kind {
            Kind::Reentrant(client) | Kind::Fair(client) | Kind::ReadWrite(client) => {
                client.shutdown().await
            }
            Kind::Multi(clients) => _ = join_all(clients.iter().map(Client::shutdown)).await,
            Kind::Redlock(redlock) => redlock.shutdown().await,
        }
    }
}

impl Hold for Guard {
    async fn release(self) -> Result<(), Error> {
        Guard::release(self).await.map_err(release_error)
    }

    fn token(&self, key: &str) -> Option<u64> {
        self.token_for(key)
    }

    fn deadline(&self) -> Option<Instant> {
        Some(self.valid_until())
    }

    async fn next_deadline(&self, known: Instant) -> Option<Instant> {
        self.renewed_past(known).await.ok()
    }

    fn is_lost(&self) -> bool {
        Guard::is_lost(self)
    }

    async fn reenter(&self) -> Result<Self, Error> {
        Guard::reenter(self).await.map_err(error)
    }

    async fn extend(&self, lease: Duration) -> Result<(), Error> {
        Guard::extend(self, lease).await.map_err(release_error)
    }

    async fn enter_as_reader(&self) -> Result<Self, Error> {
        Guard::enter_as_reader(self).await.map_err(|cause| match cause.kind() {
            ErrorKind::Lost => Error::NotOwner,
            _ => error(cause),
        })
    }
}
