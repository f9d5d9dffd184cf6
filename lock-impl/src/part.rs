//! The description of one named lock. A MultiLock has several parts; any other lock has one.

use std::fmt;
use std::sync::Arc;

use crate::client::Client;
use crate::error::{Error, ErrorKind};
use crate::layout::Layout;
use crate::settings::Terms;

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(crate) enum Kind {
    Plain,
    Fair,
    /// A plain lock on each of several servers, held on a majority of them.
    Quorum,
}

impl Kind {
    /// The keys that every script of this kind begins with.
    pub(crate) fn keys(self, layout: &Layout) -> Vec<String> {
        match self {
            Self::Fair => vec![layout.lock.clone(), layout.queue(), layout.waiter_deadlines()],
            Self::Plain | Self::Quorum => vec![layout.lock.clone()],
        }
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
}

impl Part {
    pub(crate) fn new(name: &str, kind: Kind, clients: Arc<[Client]>) -> Self {
        let lease = clients[0].settings().lease;
        let terms = Terms { lease, renewed: true, fenced: false, max_hold: None };
        Self { name: name.into(), kind, terms, clients, on_queued: None }
    }

    /// The client whose settings and local queue serve this part.
    pub(crate) fn home(&self) -> &Client {
        &self.clients[0]
    }

    pub(crate) fn busy(&self) -> Error {
        Error::new(ErrorKind::Busy, format!("lock {:?} is taken", self.name))
    }
}
