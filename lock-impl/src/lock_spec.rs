//! The description of one named lock. A MultiLock has several specs, and any other lock has one.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use crate::client::Client;
use crate::error::{Error, ErrorKind, Result};
use crate::layout::Layout;
use crate::settings::{self, LockOptions};

/// The number is limited because every renewal rewrites one sorted-set member for each permit.
const MAX_EXPIRABLE_PERMITS: u32 = 10_000;
/// The default of Redisson's `lockWatchdogTimeout`.
const REDISSON_LEASE: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub(crate) enum LockKind {
    Plain,
    Fair,
    /// A plain lock on each of several servers, held on a majority of them.
    RedLock,
    Read,
    Write,
    /// This many permits of an expirable semaphore.
    ExpirablePermits(u32),
    /// This many permits of a plain semaphore. They have no lease.
    PlainPermits(u32),
}

impl LockKind {
    /// The first `KEYS` of every script for this kind of lock.
    pub(crate) fn keys(self, layout: &Layout) -> Vec<String> {
        match self {
            Self::Fair => vec![
                layout.lock.clone(),
                layout.queue(),
                layout.waiter_timeouts(),
                layout.waiter_deadlines(),
            ],
            Self::ExpirablePermits(_) => vec![layout.lock.clone(), layout.permit_deadlines()],
            Self::PlainPermits(_) => vec![layout.lock.clone(), layout.permit_receipts()],
            Self::Read | Self::Write => vec![layout.lock.clone(), layout.migration_guard()],
            Self::Plain | Self::RedLock => vec![layout.lock.clone()],
        }
    }

    /// The channel on which releases are published.
    pub(crate) fn channel(self, layout: &Layout) -> [&str; 2] {
        match self {
            Self::Plain | Self::Fair | Self::RedLock => layout.channel(),
            Self::Read | Self::Write => layout.read_write_channel(),
            Self::ExpirablePermits(_) | Self::PlainPermits(_) => layout.semaphore_channel(),
        }
    }

    /// Only exclusive holds get fencing tokens, since concurrent holders have no order.
    pub(crate) fn is_exclusive(self) -> bool {
        !matches!(self, Self::Read | Self::ExpirablePermits(_) | Self::PlainPermits(_))
    }

    /// How long one confirmed grant or renewal is trusted, if that is limited whatever the lease.
    pub(crate) fn longest_confirmation(self, client: &Client) -> Option<Duration> {
        match self {
            Self::PlainPermits(_) => None,
            // Readers share one hash, and a Redisson reader's renewal sets the hash's TTL to its own
            // lease, even if that shortens it.
            Self::Read => {
                let shared = client.settings().lease.min(REDISSON_LEASE);
                Some(client.longest_confirmation().map_or(shared, |limit| limit.min(shared)))
            }
            _ => client.longest_confirmation(),
        }
    }

    /// Whether a client that has just released the lock lets other clients' waiters go first.
    pub(crate) fn yields_after_release(self) -> bool {
        self == Self::Plain
    }

    /// A fair lock queues in Redis instead. A request for several permits skips the local queue,
    /// where it would block smaller requests.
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
    /// There is one client for each server of a RedLock, and otherwise exactly one.
    pub(crate) clients: Arc<[Client]>,
    pub(crate) on_queued: Option<Callback>,
    /// For a read lock taken under a write lock, this is the writer's owner id.
    pub(crate) writer: Option<Arc<str>>,
    /// For a take-over, these are the ids that the hold may have in Redis, separated by spaces.
    pub(crate) givers: Option<Arc<str>>,
}

impl LockSpec {
    pub(crate) fn new(name: &str, kind: LockKind, clients: Arc<[Client]>) -> Self {
        let lease = clients[0].settings().lease;
        let options = LockOptions { lease, renewed: true, fenced: false, max_hold: None };
        Self {
            name: name.into(),
            kind,
            options,
            clients,
            on_queued: None,
            writer: None,
            givers: None,
        }
    }

    pub(crate) fn validate(&self) -> Result<()> {
        if let LockKind::ExpirablePermits(count) = self.kind {
            settings::within("the number of permits", count, &(1..=MAX_EXPIRABLE_PERMITS))?;
        }
        self.options.validate()
    }

    /// The first client supplies the lock's settings and its local queue.
    pub(crate) fn first_client(&self) -> &Client {
        &self.clients[0]
    }

    /// How long a grant is trusted if it is not renewed.
    pub(crate) fn trusted_for(&self) -> Duration {
        let limit = self.kind.longest_confirmation(self.first_client());
        limit.map_or(self.options.lease, |limit| limit.min(self.options.lease))
    }

    pub(crate) fn not_handed_over(&self) -> Error {
        let cause = "its lease ran out, or the ticket has been used";
        Error::new(ErrorKind::Lost, format!("lock {:?} cannot be taken over: {cause}", self.name))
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
