//! The library against real Redis servers.
//!
//! No test measures speed. To show that one mechanism works, a test disables the others with a
//! lease or a poll interval of an hour.
#![allow(clippy::unwrap_used)]

mod access;
mod batching;
mod cancellation;
#[cfg(feature = "collections")]
mod collections;
mod confirmation;
mod connecting;
#[cfg(feature = "collections")]
mod delayed_backlog;
mod discovery;
mod failover;
mod fair;
mod fair_with_java;
mod fixed_leases;
mod hand_over;
mod holders;
mod holding;
#[cfg(feature = "collections")]
mod java_caches;
mod latch;
mod leader;
mod lock_delay;
mod lost_replies;
#[cfg(feature = "collections")]
mod maps;
mod multi;
#[cfg(feature = "collections")]
mod queues;
mod read_write;
#[cfg(feature = "redisson-yaml")]
mod redisson_file;
mod redisson_peer;
mod redlock;
#[cfg(feature = "collections")]
mod refused_writes;
mod renewal;
mod replicas;
mod semaphores;
mod subscriptions;
mod support;
#[cfg(feature = "tls")]
mod tls;
mod tokens;
#[cfg(feature = "collections")]
mod unchanged;
mod waiting;
