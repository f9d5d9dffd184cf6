//! Write a driver in Rust, on the loop that Lockstorm's own drivers use.
//!
//! A driver is a program that hosts some clients of one lock. Implement [`Driver`] and [`Hold`],
//! and call [`serve`] from `main`. The loop speaks the driver protocol: it tracks reentries,
//! cancels acquires and reports renewals. It runs on one Tokio thread, so no method may block.

mod api;
mod client_state;
mod library;
mod majority_check;
mod output;
pub(crate) mod planted;
mod rslock;
mod serve;

use std::process::ExitCode;

pub use api::{Acquire, Driver, Error, Hold};
pub use lockstorm_protocol::driver::{Capability, Init, Introduction};
use serve::Connected;

/// Serves the driver protocol on standard input and output, until the input ends.
pub fn serve<D: Driver>() -> ExitCode {
    match serve::run(Connected::to::<D>) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            crate::terminal::complain(format_args!("{error:#}"));
            ExitCode::FAILURE
        }
    }
}

/// Serves whichever of Lockstorm's own locks and objects `init` asks for.
pub(crate) fn serve_own() -> anyhow::Result<()> {
    serve::run(async |init| match planted::named(&init.lock) {
        Some(_) => Connected::to::<planted::Planted>(init).await,
        None => library::connect(init).await,
    })
}

pub(crate) fn serve_rslock() -> anyhow::Result<()> {
    serve::run(Connected::to::<rslock::Rslock>)
}
