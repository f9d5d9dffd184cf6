//! Sends a script to the right primary and returns its reply. This module knows nothing of locks.
//!
//! Routing is done here, over the `redis` crate's plain multiplexed connections, because a lock
//! has to know whether a command was sent, and `WAIT` has to share a connection with its write.

mod call;
mod connection;
mod discovery;
mod node;
mod router;
mod subscriber;

pub(crate) use call::{Call, Reply, Script};
#[cfg(feature = "collections")]
pub(crate) use connection::Session;
pub(crate) use discovery::Deployment;
pub(crate) use node::Node;
pub(crate) use router::Router;
#[cfg(feature = "collections")]
pub(crate) use subscriber::MessageHandler;
pub(crate) use subscriber::Subscription;
