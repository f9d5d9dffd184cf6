//! What all runs of one command or test share: the backend, the driver, and the clean-up.

use std::path::Path;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio_util::sync::CancellationToken;

use crate::backend::{Backend, BackendOptions, Cleanup};
use crate::outcome::Failure;
use crate::process::Executable;
use crate::report::Rerun;
use crate::setup::Driver;
use crate::terminal;
use crate::worker::Program;

/// What differs between the command line and a test that uses the library.
pub struct Caller {
    pub lockstorm: Executable,
    pub interrupt: CancellationToken,
}

pub struct Context<'a> {
    pub backend: Backend,
    /// One for each driver, or Lockstorm's own.
    programs: Vec<Program>,
    pub rerun: Rerun,
    pub cleanup: &'a Cleanup,
    pub interrupt: &'a CancellationToken,
}

impl Context<'_> {
    pub fn program(&self, worker: usize) -> &Program {
        &self.programs[worker % self.programs.len()]
    }
}

/// `out` is where the runs will have their folders.
pub async fn within<T>(
    Caller { lockstorm, interrupt }: &Caller,
    options: &BackendOptions,
    drivers: &[Driver],
    out: &Path,
    job: impl AsyncFnOnce(&Context<'_>) -> Result<T, Failure>,
) -> Result<T, Failure> {
    // The proxy needs two descriptors for each connection, and the usual soft limit is low.
    let files = getrlimit(Resource::Nofile);
    _ = setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files });

    let connected =
        interrupt.run_until_cancelled(Cleanup::connect(options.backend, &options.toxiproxy));
    let cleanup = &connected.await.ok_or(Failure::Interrupted)??;
    let janitor = cleanup.start_janitor(lockstorm, &options.toxiproxy)?;
    let prepared = interrupt.run_until_cancelled(async {
        let mut programs = Vec::new();
        for index in 0..drivers.len().max(1) {
            programs.push(Program::prepare(drivers.get(index), lockstorm, cleanup.owner).await?);
        }
        let backend = Backend::choose(options, cleanup, out).await?;
        Ok(Context { backend, programs, rerun: Rerun::with(options.flags()), cleanup, interrupt })
    });
    let result = match prepared.await.unwrap_or(Err(Failure::Interrupted)) {
        Ok(context) => {
            terminal::remark(format_args!("Running {}", context.backend.describe()));
            job(&context).await
        }
        // The engine may still be working on a request, so the janitor stays.
        Err(Failure::Interrupted) => return Err(Failure::Interrupted),
        Err(failure) => Err(failure),
    };
    if cleanup.remove_own().await.is_ok() {
        janitor.dismiss().await;
    }
    if interrupt.is_cancelled() { Err(Failure::Interrupted) } else { result }
}
