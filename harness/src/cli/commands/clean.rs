//! `lockstorm clean`: removes what killed runs left: containers, proxies and drivers' children.

use std::io;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;

use crate::backend::{BackendChoice, Cleanup};
use crate::cli::CleanArguments;
use crate::outcome::Failure;
use crate::process::Owner;
use crate::terminal;

/// The engine may still create what a dead harness had asked for, so the janitor looks twice.
const SECOND_LOOK_AFTER: Duration = Duration::from_secs(3);

pub fn clean(arguments: &CleanArguments) -> Result<ExitCode, Failure> {
    if arguments.after.is_some() {
        _ = io::copy(&mut io::stdin(), &mut io::sink());
    }
    super::block_on(async {
        let cleanup = Cleanup::connect(BackendChoice::Auto, &arguments.toxiproxy).await?;
        match arguments.after {
            Some(harness) => {
                _ = cleanup.remove(|owner| *owner == harness).await;
                tokio::time::sleep(SECOND_LOOK_AFTER).await;
                cleanup.remove(|owner| *owner == harness).await?;
            }
            None => remove_abandoned(&cleanup).await?,
        }
        Ok(ExitCode::SUCCESS)
    })
}

async fn remove_abandoned(cleanup: &Cleanup) -> Result<()> {
    if let Err(cause) = cleanup.engine() {
        terminal::remark(format_args!("Not looking for containers: {cause:#}"));
    }
    let titles = cleanup.list(Owner::is_abandoned).await?;
    cleanup.remove(Owner::is_abandoned).await?;
    let lines = String::from_iter(titles.iter().map(|title| format!("Removed the {title}\n")));
    terminal::print(if titles.is_empty() { "Found nothing left behind.\n" } else { &lines })
}
