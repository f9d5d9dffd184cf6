//! `lockstorm clean`: removes what killed runs left: containers, proxies and drivers' children.

use std::io;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;

use crate::cli::{BackendChoice, CleanArguments};
use crate::outcome::Failure;
use crate::owner::Owner;
use crate::report;
use crate::site::Outside;

/// The engine goes on with what a dead harness had asked for.
const SECOND_LOOK_AFTER: Duration = Duration::from_secs(3);

pub fn clean(arguments: &CleanArguments) -> Result<ExitCode, Failure> {
    if arguments.after.is_some() {
        _ = io::copy(&mut io::stdin(), &mut io::sink());
    }
    super::block_on(async {
        let outside = Outside::connect(BackendChoice::Auto, &arguments.toxiproxy).await?;
        match arguments.after {
            Some(employer) => {
                _ = outside.remove(|owner| *owner == employer).await;
                tokio::time::sleep(SECOND_LOOK_AFTER).await;
                outside.remove(|owner| *owner == employer).await?;
            }
            None => remove_abandoned(&outside).await?,
        }
        Ok(ExitCode::SUCCESS)
    })
}

async fn remove_abandoned(outside: &Outside) -> Result<()> {
    if let Err(cause) = &outside.engine {
        report::remark(format_args!("Not looking for containers: {cause:#}"));
    }
    let titles = outside.list(Owner::is_abandoned).await?;
    outside.remove(Owner::is_abandoned).await?;
    let lines = String::from_iter(titles.iter().map(|title| format!("Removed the {title}\n")));
    report::print(if titles.is_empty() { "Found nothing left behind.\n" } else { &lines })
}
