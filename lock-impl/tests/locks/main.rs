//! The library against real Redis servers.
//!
//! No test measures speed. To show that one mechanism works, a test puts the others out of reach,
//! with a lease or a poll interval of an hour.
#![allow(clippy::unwrap_used)]

mod access;
mod cancellation;
mod failover;
mod fair;
mod holding;
mod lost_replies;
mod multi;
mod redisson_peer;
mod redlock;
mod renewal;
mod replicas;
mod support;
#[cfg(feature = "tls")]
mod tls;
mod waiting;
