//! The read-write lock, and the downgrade from writer to reader.

use std::sync::Arc;

use crate::client::Client;
use crate::error::{Error, ErrorKind, Result};
use crate::guard::Guard;
use crate::hold::Loss;
use crate::lock::Lock;
use crate::lock_spec::{LockKind, LockSpec};

impl Client {
    /// The shared side of Redisson's `RReadWriteLock` called `name`.
    ///
    /// A waiting writer holds back later readers of its own client, but not those of others. So
    /// a holder that wants to read again should [reenter](Guard::reenter).
    pub fn read_lock(&self, name: impl AsRef<str>) -> Lock {
        Lock::of(LockSpec::new(name.as_ref(), LockKind::Read, Arc::new([self.clone()])))
    }

    /// The exclusive side of Redisson's `RReadWriteLock` called `name`. A reader must release its
    /// lock before it can become a writer.
    pub fn write_lock(&self, name: impl AsRef<str>) -> Lock {
        Lock::of(LockSpec::new(name.as_ref(), LockKind::Write, Arc::new([self.clone()])))
    }
}

impl Guard {
    /// Takes the read side of the [write lock](Client::write_lock) that this guard holds, with the
    /// same options. Releasing this guard is then a downgrade: other readers can enter, and no
    /// writer can get in between.
    ///
    /// # Errors
    /// [`Lost`](ErrorKind::Lost) if the hold has ended, and [`InvalidInput`](ErrorKind::InvalidInput)
    /// if it is of any other lock. After any other error, this guard still holds.
    pub async fn enter_as_reader(&self) -> Result<Self> {
        let quorum_lease = match &self.hold.quorum_leases[..] {
            [quorum_lease] if quorum_lease.spec.kind == LockKind::Write => quorum_lease,
            _ => {
                return Err(Error::invalid(
                    "only the guard of one write lock can enter as a reader",
                ));
            }
        };
        self.hold.check()?;
        let writer = Some(quorum_lease.node_leases[0].owner.as_str().into());
        let mut spec = LockSpec { kind: LockKind::Read, writer, ..quorum_lease.spec.clone() };
        spec.options.fenced = false;
        Lock::of(spec).try_acquire().await.map_err(|error| match error.kind() {
            ErrorKind::Busy => {
                quorum_lease.node_leases[0].deny();
                self.hold.lost_error(self.hold.refresh().unwrap_or(Loss::Vanished))
            }
            _ => error,
        })
    }
}
