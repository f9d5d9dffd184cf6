#![doc = include_str!("../README.md")]

mod alarm;
mod builder;
mod claim;
mod client;
#[cfg(feature = "collections")]
pub mod collections;
mod count_down;
mod error;
mod examine;
mod guard;
mod hold;
mod inspect;
mod layout;
mod lock;
mod multi;
mod net;
mod object;
mod part;
mod quorum;
mod read_write;
#[cfg(feature = "redisson-yaml")]
mod redisson;
mod redlock;
mod runtime;
mod scripts;
mod semaphore;
mod settings;
mod sightings;
mod stake;
mod telemetry;
#[cfg(feature = "tls")]
mod tls;
mod turnstile;
mod waiting;
mod watchdog;

pub use builder::ClientBuilder;
pub use client::Client;
pub use count_down::CountDownLatch;
pub use error::{Error, ErrorKind, Result};
pub use guard::Guard;
pub use hold::Loss;
pub use lock::Lock;
pub use redlock::RedLock;
pub use semaphore::{ExpirableSemaphore, Permits, Semaphore};
