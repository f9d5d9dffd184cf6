//! The subcommands.

mod campaign;
mod check;
mod check_driver;
mod clean;
mod doctor;
mod dry_run;
mod explore;
mod export;
mod new_driver;
mod out;
mod replay;
mod report;
mod run;
mod shrink;

use std::path::Path;
use std::process::ExitCode;

use anyhow::Context as _;
pub use campaign::campaign;
pub use check::check;
pub use check_driver::check_driver;
pub use clean::clean;
pub use doctor::doctor;
pub use explore::explore;
pub use export::export;
pub use new_driver::new_driver;
pub use replay::replay;
pub use report::report;
pub use run::{app, run};
pub use shrink::shrink;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use crate::backend::BackendOptions;
use crate::judge::Summary;
use crate::outcome::Failure;
use crate::process::Executable;
use crate::run::{Caller, Context};
use crate::setup::Driver;

/// Surrounds a command that starts servers.
fn within<'a>(
    options: &BackendOptions,
    drivers: impl IntoIterator<Item = &'a Driver>,
    out: &Path,
    job: impl AsyncFnOnce(&Context<'_>) -> Result<ExitCode, Failure>,
) -> Result<ExitCode, Failure> {
    let drivers = Vec::from_iter(drivers.into_iter().cloned());
    block_on(async {
        let caller = Caller { lockstorm: Executable::this_program(), interrupt: catch_signals()? };
        crate::run::within(&caller, options, &drivers, out, job).await
    })
}

fn catch_signals() -> anyhow::Result<CancellationToken> {
    let interrupt = CancellationToken::new();
    let hangup = Some(SignalKind::hangup()).filter(|kind| !is_ignored(*kind));
    for kind in [SignalKind::interrupt(), SignalKind::terminate()].into_iter().chain(hangup) {
        let (mut signals, interrupt) = (signal(kind)?, interrupt.clone());
        tokio::spawn(async move {
            signals.recv().await;
            interrupt.cancel();
        });
    }
    Ok(interrupt)
}

/// `nohup` has a command ignore SIGHUP, and a handler would undo that.
fn is_ignored(kind: SignalKind) -> bool {
    let status = procfs::process::Process::myself().and_then(|process| process.status());
    status.is_ok_and(|status| status.sigign & (1 << (kind.as_raw_value() - 1)) != 0)
}

#[allow(unsafe_code)]
fn block_on(command: impl Future<Output = Result<ExitCode, Failure>>) -> Result<ExitCode, Failure> {
    // Toxiproxy's client would send even loopback requests to a web proxy.
    let exempt = ["NO_PROXY", "no_proxy"].into_iter().find_map(|name| std::env::var(name).ok());
    // SAFETY: this is the only thread so far.
    unsafe {
        std::env::set_var("NO_PROXY", format!("127.0.0.0/8,::1,{}", exempt.unwrap_or_default()))
    };
    tokio::runtime::Runtime::new().context("cannot start the runtime")?.block_on(command)
}

fn exit_code(summaries: &[Summary]) -> ExitCode {
    let worst = summaries.iter().map(|summary| summary.outcome).max();
    worst.map_or(ExitCode::SUCCESS, |outcome| outcome.exit_code())
}
