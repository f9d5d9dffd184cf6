#![doc = include_str!("../README.md")]

mod admission;
mod builder;
mod client;
#[cfg(feature = "collections")]
pub mod collections;
mod contention_hints;
mod count_down_latch;
mod credentials;
mod error;
mod fenced;
mod guard;
mod hand_over;
mod handshake;
mod hold;
mod inspect;
mod java_naming;
mod layout;
mod leader;
mod local_queue;
mod lock;
mod lock_spec;
mod multi;
mod net;
mod node_lease;
mod object;
mod quorum_lease;
mod read_write;
#[cfg(feature = "redisson-yaml")]
mod redisson;
mod redlock;
mod runtime;
mod scripts;
mod semaphore;
mod settings;
mod telemetry;
mod ticket;
#[cfg(feature = "tls")]
mod tls;
mod votes;
mod waiting;
mod wakeup;
mod watchdog;
mod withdrawals;

pub use builder::ClientBuilder;
pub use client::Client;
pub use count_down_latch::CountDownLatch;
pub use error::{Error, ErrorKind, Result};
pub use fenced::{FencedGuard, FencedLock};
pub use guard::Guard;
pub use hold::Loss;
pub use inspect::Holder;
pub use lock::Lock;
pub use redlock::RedLock;
pub use semaphore::{ExpirableSemaphore, Permits, Semaphore};
pub use ticket::Ticket;

/// A list that nearly always has one item, and then allocates nothing.
type Few<T> = smallvec::SmallVec<[T; 1]>;
