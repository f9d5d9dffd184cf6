//! The description of one named lock. A MultiLock has several parts; any other lock has one.

use std::fmt;
use std::sync::Arc;

use crate::client::Client;
use crate::error::{Error, ErrorKind, Result};
use crate::layout::Layout;
use crate::settings::{self, Terms};

/// Each is a member of a sorted set, and every renewal writes them all.
const MOST_LEASED_PERMITS: u32 = 10_000;

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(crate) enum Kind {
    Plain,
    Fair,
    /// A plain lock on each of several servers, held on a majority of them.
    Quorum,
    Read,
    Write,
    /// So many of an expirable semaphore's permits.
    Leased(u32),
    /// So many of a plain semaphore's, which have no lease.
    Counted(u32),
}

impl Kind {
    /// The keys that every script of this kind begins with.
    pub(crate) fn keys(self, layout: &Layout) -> Vec<String> {
        match self {
            Self::Fair => vec![layout.lock.clone(), layout.queue(), layout.waiter_deadlines()],
            Self::Leased(_) => vec![layout.lock.clone(), layout.permit_deadlines()],
            Self::Counted(_) => vec![layout.lock.clone(), layout.permit_receipts()],
            Self::Read | Self::Write => vec![layout.lock.clone(), layout.migration_stop()],
            Self::Plain | Self::Quorum => vec![layout.lock.clone()],
        }
    }

    /// Where releases are announced.
    pub(crate) fn channel(self, layout: &Layout) -> String {
        match self {
            Self::Plain | Self::Fair | Self::Quorum => layout.channel(),
            Self::Read | Self::Write => layout.read_write_channel(),
            Self::Leased(_) | Self::Counted(_) => layout.semaphore_channel(),
        }
    }

    /// Tokens order holders, so a hold that others share has none.
    pub(crate) fn is_exclusive(self) -> bool {
        !matches!(self, Self::Read | Self::Leased(_) | Self::Counted(_))
    }

    /// Whether a client that has just had it lets other clients' waiters go first.
    pub(crate) fn takes_turns(self) -> bool {
        self == Self::Plain
    }

    /// A fair lock has its line in Redis, and a large request must not hold up smaller ones.
    pub(crate) fn lines_up_locally(self) -> bool {
        !matches!(self, Self::Fair | Self::Leased(2..) | Self::Counted(2..))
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
pub(crate) struct Part {
    pub(crate) name: Arc<str>,
    pub(crate) kind: Kind,
    pub(crate) terms: Terms,
    /// Never empty.
    pub(crate) clients: Arc<[Client]>,
    pub(crate) on_queued: Option<Callback>,
    /// For a reader that its own write hold lets in: that hold's owner id.
    pub(crate) writer: Option<Arc<str>>,
}

impl Part {
    pub(crate) fn new(name: &str, kind: Kind, clients: Arc<[Client]>) -> Self {
        let lease = clients[0].settings().lease;
        let terms = Terms { lease, renewed: true, fenced: false, max_hold: None };
        Self { name: name.into(), kind, terms, clients, on_queued: None, writer: None }
    }

    pub(crate) fn validate(&self) -> Result<()> {
        if let Kind::Leased(count) = self.kind {
            settings::within("the number of permits", count, &(1..=MOST_LEASED_PERMITS))?;
        }
        self.terms.validate()
    }

    /// The client whose settings and local queue serve this part.
    pub(crate) fn home(&self) -> &Client {
        &self.clients[0]
    }

    pub(crate) fn busy(&self) -> Error {
        Error::new(
            ErrorKind::Busy,
            match self.kind {
                Kind::Leased(_) | Kind::Counted(_) => {
                    format!("semaphore {:?} has too few permits", self.name)
                }
                _ => format!("lock {:?} is taken", self.name),
            },
        )
    }
}
