//! The base of semaphores, latches and collections: a name on a deployment, and the resend rule.
//!
//! A read may be resent. A write never is, since even a repeated `SET` could undo another client's
//! write. A write that may have run ends in an unknown outcome.

use std::sync::Arc;

use crate::client::Client;
use crate::error::{Delivery, Error, ErrorKind, Result};
use crate::layout::Layout;
use crate::net::{Call, Reply};

#[derive(Clone, Debug)]
pub(crate) struct Object {
    pub(crate) client: Client,
    pub(crate) name: Arc<str>,
}

impl Object {
    pub(crate) fn new(client: &Client, name: &str) -> Self {
        Self { client: client.clone(), name: name.into() }
    }

    pub(crate) fn layout(&self) -> Result<Layout> {
        if self.client.closing().is_cancelled() {
            return Err(Error::closed());
        }
        self.client.layout(&self.name)
    }

    pub(crate) async fn read(&self, call: Call) -> Result<Reply> {
        self.client.router().call(&call).await.map_err(|error| self.read_error(error))
    }

    pub(crate) fn read_error(&self, error: Error) -> Error {
        let kind = if error.kind() == ErrorKind::UnknownOutcome {
            ErrorKind::Unreachable
        } else {
            error.kind()
        };
        error.with_kind(kind).context(format_args!("reading {:?}", self.name))
    }

    pub(crate) fn awaits_replicas(&self) -> bool {
        self.client.settings().replica_acks > 0
    }

    /// Sends a script that starts with `unchanged.lua`. Even an answer that changed nothing waits
    /// for the replicas, since it may rest on a write that they do not have.
    pub(crate) async fn write(&self, call: Call) -> Result<Reply> {
        let marker = match self.awaits_replicas() {
            true => Some(format!("{}:wait_marker", self.client.layout(&self.name)?.tagged)),
            false => None,
        };
        let call = match marker {
            Some(marker) => call.bytes(&marker).optional_key(&[&marker]),
            None => call.bytes(""),
        };
        self.client.router().call(&call.at_most_once().acknowledged_even_if_no()).await.map_err(
            |error| {
                let kind = if error.delivery > Delivery::NotRun {
                    ErrorKind::UnknownOutcome
                } else {
                    error.kind()
                };
                error.with_kind(kind).context(format_args!("writing {:?}", self.name))
            },
        )
    }
}
