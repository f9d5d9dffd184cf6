//! Sends a script to the right primary and returns its reply. Of locks, this module knows only that
//! a reply may grant or renew a lease.
//!
//! Routing is done here, over the `redis` crate's plain multiplexed connections, because a lock
//! has to know whether a command was sent, and `WAIT` has to share a connection with its write.

mod batch;
mod call;
mod confirm;
mod connection;
mod discovery;
mod endpoint;
mod evaluate;
mod lock_delay;
mod node;
mod promotion;
mod router;
mod scan;
mod session;
mod subscriber;
mod table;
mod views;
mod words;

pub(crate) use call::{Call, Reply, Script};
pub(crate) use discovery::Deployment;
pub(crate) use endpoint::Endpoint;
pub(crate) use lock_delay::Timing;
pub(crate) use node::Node;
pub(crate) use router::Router;
#[cfg(feature = "collections")]
pub(crate) use session::Session;
#[cfg(feature = "collections")]
pub(crate) use subscriber::MessageHandler;
pub(crate) use subscriber::Subscription;
