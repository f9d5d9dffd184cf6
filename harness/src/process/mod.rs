//! Child processes: who owns them, how they end, and the clocks that they see.

mod clock;
mod filtered_log;
mod log;
mod owner;
pub mod run_queue;
mod supervisor;

use std::path::PathBuf;

use anyhow::{Context, Result};
pub use clock::Clock;
pub use log::{log_start, log_tail, open_driver_log, open_log};
pub use owner::Owner;
pub use supervisor::{Process, Supervisor, die_with_harness, spawn_in_group};
use tokio::process::Command;

/// The `lockstorm` command, which the harness starts for its workers and to clean up.
#[derive(Clone)]
pub struct Executable(Option<PathBuf>);

impl Executable {
    /// This path leads to the running binary even if a rebuild replaces the file.
    pub fn this_program() -> Self {
        Self(Some("/proc/self/exe".into()))
    }

    /// A test binary cannot start itself as a worker, so it needs the installed command.
    pub fn installed(given: Option<PathBuf>) -> Self {
        Self(given.or_else(|| which::which("lockstorm").ok()))
    }

    pub fn exists(&self) -> bool {
        self.0.is_some()
    }

    pub fn command(&self) -> Result<Command> {
        let mut command = Command::new(self.0.as_ref().context(
            "this lock runs inside the `lockstorm` command; put that on the PATH, or give its path to `Test::executable`",
        )?);
        command.arg0("lockstorm");
        Ok(command)
    }
}
