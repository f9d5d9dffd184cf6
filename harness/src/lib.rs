//! Jepsen-style fault tests of Redis locks, from a program or a `#[test]`.
//!
//! A [`Test`] starts real Redis servers, drives a lock through faults, and returns a [`Summary`].
//! The lock sits behind a driver: a program in any language, which [`driver`] helps you write in
//! Rust.
//!
//! ```no_run
//! use lockstorm::{Outcome, Test};
//!
//! let summary = Test::new("partition").driver("python3 driver.py").topology("sentinel").run()?;
//! assert_eq!(summary.outcome(), Outcome::Kept, "{summary}");
//! # Ok::<(), lockstorm::Error>(())
//! ```

#[cfg(not(target_os = "linux"))]
compile_error!(
    "the Lockstorm harness runs on Linux only; use a Linux container or virtual machine"
);

mod app;
mod backend;
mod builder;
mod campaign;
mod cli;
mod comparison;
mod config;
mod conformance;
mod db;
pub mod driver;
mod explore;
mod export;
mod judge;
mod nemesis;
mod net;
mod outcome;
mod poll;
mod process;
mod registry;
mod relay;
mod report;
mod run;
mod scenario;
mod secrets;
mod setup;
mod shrinking;
mod store;
mod terminal;
mod text;
mod worker;
mod workload;

pub use builder::{Error, Summary, Test};
#[doc(hidden)]
pub use cli::main;
pub use lockstorm_checkers::{Property, Verdict};
pub use outcome::Outcome;
