//! What surrounds every command that starts servers: signals, the backend, the driver, the janitor.

use std::process::ExitCode;

use anyhow::Result;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use crate::cli::SiteArguments;
use crate::outcome::Failure;
use crate::report;
use crate::scenario::Driver;
use crate::site::{Outside, Site};
use crate::worker::Program;

pub(super) struct Setting<'a> {
    pub(super) site: Site,
    pub(super) program: Program,
    pub(super) rerun: report::Program,
    pub(super) outside: &'a Outside,
    pub(super) interrupt: &'a CancellationToken,
}

pub(super) fn within(
    arguments: &SiteArguments,
    driver: Option<&Driver>,
    job: impl AsyncFnOnce(&Setting<'_>) -> Result<ExitCode, Failure>,
) -> Result<ExitCode, Failure> {
    // The proxy needs two descriptors for each connection, and the usual soft limit is low.
    let files = getrlimit(Resource::Nofile);
    _ = setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files });

    super::block_on(async {
        let outside = &Outside::connect(arguments.backend, &arguments.toxiproxy).await?;
        let interrupt = &catch_signals()?;
        let janitor = outside.hire_janitor(&arguments.toxiproxy, driver.is_some())?;
        let prepared = interrupt.run_until_cancelled(async {
            let program = Program::prepare(driver).await?;
            Ok(Setting {
                site: Site::choose(arguments, outside).await?,
                program,
                rerun: report::Program::with(arguments.flags()),
                outside,
                interrupt,
            })
        });
        let result = match prepared.await.unwrap_or(Err(Failure::Interrupted)) {
            Ok(setting) => {
                report::remark(format_args!("Running {}", setting.site.describe()));
                job(&setting).await
            }
            // The engine may still be working on a request, so the janitor stays.
            Err(Failure::Interrupted) => return Err(Failure::Interrupted),
            Err(failure) => Err(failure),
        };
        if outside.remove_own().await.is_ok() {
            janitor.dismiss().await;
        }
        if interrupt.is_cancelled() { Err(Failure::Interrupted) } else { result }
    })
}

pub(super) fn catch_signals() -> Result<CancellationToken> {
    let interrupt = CancellationToken::new();
    for kind in [SignalKind::interrupt(), SignalKind::terminate()] {
        let (mut signals, interrupt) = (signal(kind)?, interrupt.clone());
        tokio::spawn(async move {
            signals.recv().await;
            interrupt.cancel();
        });
    }
    Ok(interrupt)
}
