//! `lockstorm run`: flags to scenarios, each played in turn, then the results.

use std::process::ExitCode;

use anyhow::Result;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use super::{runs, trial};
use crate::cli::RunArguments;
use crate::outcome::Failure;
use crate::report::{self, Progress};
use crate::scenario::LockKind;
use crate::site::{Outside, Site};
use crate::store::{Manifest, RunFolder};

pub fn run(arguments: &RunArguments) -> Result<ExitCode, Failure> {
    let locks = runs::locks(arguments).map_err(Failure::BadInput)?;
    // The proxy needs two descriptors for each connection, and the usual soft limit is low.
    let files = getrlimit(Resource::Nofile);
    _ = setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files });

    super::block_on(async {
        let toxiproxy = &arguments.site.toxiproxy;
        let outside = Outside::connect(arguments.site.backend, toxiproxy).await?;
        let (interrupt, janitor) = (catch_signals()?, outside.hire_janitor(toxiproxy)?);
        let chosen = interrupt.run_until_cancelled(Site::choose(&arguments.site, &outside)).await;
        let result = match chosen.unwrap_or(Err(Failure::Interrupted)) {
            Ok(site) => run_all(arguments, &locks, &site, &outside, &interrupt).await,
            // The engine may still be working on a request, so the janitor stays.
            Err(Failure::Interrupted) => return Err(Failure::Interrupted),
            Err(failure) => Err(failure),
        };
        if outside.remove_own().await.is_ok() {
            janitor.dismiss().await;
        }
        result
    })
}

async fn run_all(
    arguments: &RunArguments,
    locks: &[LockKind],
    site: &Site,
    outside: &Outside,
    interrupt: &CancellationToken,
) -> Result<ExitCode, Failure> {
    report::remark(format_args!("Running {}", site.describe()));
    let first_seed = arguments.seed.unwrap_or_else(|| rand::random_range(0..1_000_000));
    let seeds = (0..arguments.test_count).map(|offset| first_seed.wrapping_add(offset));
    let runs: Vec<(u64, LockKind)> =
        seeds.flat_map(|seed| locks.iter().map(move |&lock| (seed, lock))).collect();
    let mut summaries = Vec::new();
    for (index, &(seed, lock)) in runs.iter().enumerate() {
        let manifest = Manifest::new(runs::scenario(arguments, lock, seed)?, site.environment());
        let folder = RunFolder::create(&arguments.out, &manifest);
        let folder =
            folder.map_err(if index == 0 { Failure::BadInput } else { Failure::Environment })?;
        let progress = Progress::start(&manifest.scenario, index + 1, runs.len());
        let summary = trial::run(manifest, site, outside, &folder, progress, interrupt).await;
        summary.error.iter().for_each(report::complain);
        if arguments.json {
            report::print_json(&summary)?;
        }
        summaries.push(summary);
        if interrupt.is_cancelled() {
            break;
        }
    }
    if !arguments.json {
        report::print_results(&summaries, &[super::program(), arguments.site.flags()].concat())?;
    }
    if interrupt.is_cancelled() {
        Err(Failure::Interrupted)
    } else {
        Ok(super::exit_code(&summaries))
    }
}

fn catch_signals() -> Result<CancellationToken> {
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
