#![doc = include_str!("../README.md")]

mod builder;
mod claim;
mod client;
mod error;
mod examine;
mod guard;
mod hold;
mod inspect;
mod layout;
mod lock;
mod multi;
mod net;
mod part;
mod quorum;
#[cfg(feature = "redisson-yaml")]
mod redisson;
mod redlock;
mod runtime;
mod scripts;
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
pub use error::{Error, ErrorKind, Result};
pub use guard::Guard;
pub use hold::Loss;
pub use lock::Lock;
pub use redlock::RedLock;
