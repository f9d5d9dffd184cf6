//! The description of one named lock. A MultiLock has several parts; any other lock has one.

use std::fmt;
use std::sync::Arc;

use crate::client::Client;
use crate::error::{Error, ErrorKind, Result};
use crate::layout::Layout;
use crate::settings::{self, LockOptions};

/// Each is a member of a sorted set, and every renewal writes them all.
const MAX_EXPIRABLE_PERMITS: u32 = 10_000;

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(crate) enum LockKind {
    Plain,
    Fair,
    /// A plain lock on each of several servers, held on a majority of them.
    RedLock,
    Read,
    Write,
    /// So many of an expirable semaphore's permits.
    ExpirablePermits(u32),
    /// So many of a plain semaphore's, which have no lease.
    PlainPermits(u32),
}

impl LockKind {
    /// The keys that every script of this kind begins with.
    pub(crate) fn keys(self, layout: &Layout) -> Vec<String> {
        match self {
            Self::Fair => vec![layout.lock.clone(), layout.queue(), layout.waiter_deadlines()],
            Self::ExpirablePermits(_) => vec![layout.lock.clone(), layout.permit_deadlines()],
            Self::PlainPermits(_) => vec![layout.lock.clone(), layout.permit_receipts()],
            Self::Read | Self::Write => vec![layout.lock.clone(), layout.migration_guard()],
            Self::Plain | Self::RedLock => vec![layout.lock.clone()],
        }
    }

    /// Where releases are announced.
    pub(crate) fn channel(self, layout: &Layout) -> String {
        match self {
            Self::Plain | Self::Fair | Self::RedLock => layout.channel(),
            Self::Read | Self::Write => layout.read_write_channel(),
            Self::ExpirablePermits(_) | Self::PlainPermits(_) => layout.semaphore_channel(),
        }
    }

    /// Tokens order holders, so a hold that others share has none.
    pub(crate) fn is_exclusive(self) -> bool {
        !matches!(self, Self::Read | Self::ExpirablePermits(_) | Self::PlainPermits(_))
    }

    /// Whether a client that has just had it lets other clients' waiters go first.
    pub(crate) fn yields_after_release(self) -> bool {
        self == Self::Plain
    }

    /// A fair lock has its line in Redis, and a large request must not hold up smaller ones.
    pub(crate) fn queues_locally(self) -> bool {
        !matches!(self, Self::Fair | Self::ExpirablePermits(2..) | Self::PlainPermits(2..))
    }
}

#[derive(Clone)]
pub(crate) struct Callback(pub(crate) Arc<dyn Fn() + Send + Sync>);

impl fmt::Debug for Callback {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("Callback")
    }
}

#[derive(Clone, Debug)]
pub(crate) struct LockSpec {
    pub(crate) name: Arc<str>,
    pub(crate) kind: LockKind,
    pub(crate) options: LockOptions,
    /// Never empty.
    pub(crate) clients: Arc<[Client]>,
    pub(crate) on_queued: Option<Callback>,
    /// For a reader that its own write hold lets in: that hold's owner id.
    pub(crate) writer: Option<Arc<str>>,
}

impl LockSpec {
    pub(crate) fn new(name: &str, kind: LockKind, clients: Arc<[Client]>) -> Self {
        let lease = clients[0].settings().lease;
        let options = LockOptions { lease, renewed: true, fenced: false, max_hold: None };
        Self { name: name.into(), kind, options, clients, on_queued: None, writer: None }
    }

    pub(crate) fn validate(&self) -> Result<()> {
        if let LockKind::ExpirablePermits(count) = self.kind {
            settings::within("the number of permits", count, &(1..=MAX_EXPIRABLE_PERMITS))?;
        }
        self.options.validate()
    }

    /// The client whose settings and local queue serve this part.
    pub(crate) fn first_client(&self) -> &Client {
        &self.clients[0]
    }

    pub(crate) fn busy(&self) -> Error {
        Error::new(
            ErrorKind::Busy,
            match self.kind {
                LockKind::ExpirablePermits(_) | LockKind::PlainPermits(_) => {
                    format!("semaphore {:?} has too few permits", self.name)
                }
                _ => format!("lock {:?} is taken", self.name),
            },
        )
    }
}
