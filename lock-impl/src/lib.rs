//! Redis locks in Redisson's key layout, with fencing tokens, a loss signal and pub/sub waiting.
//!
//! ```no_run
//! # async fn ship(_: Option<u64>) {}
//! # async fn example() -> lockstorm_locks::Result<()> {
//! let client = lockstorm_locks::Client::connect("redis://localhost").await?;
//! let guard = client.lock("order:1001").fenced().acquire().await?;
//! guard.run(ship(guard.token())).await?;
//! guard.release().await?;
//! # Ok(())
//! # }
//! ```

mod builder;
mod claim;
mod client;
mod error;
mod guard;
mod hold;
mod layout;
mod lock;
mod multi;
mod net;
mod part;
mod quorum;
mod redlock;
mod runtime;
mod scripts;
mod settings;
mod stake;
mod telemetry;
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
