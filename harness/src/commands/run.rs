//! `lockstorm run`: flags to scenarios, each played in turn, then the results.

use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use super::trial;
use crate::cli::{ReplicaAcks, RunArguments};
use crate::cluster::Binary;
use crate::outcome::Failure;
use crate::report::{self, Progress};
use crate::scenario::{Knobs, LockKind, Scenario, Topology};
use crate::store::{Environment, Manifest, RunFolder};

pub fn run(arguments: &RunArguments) -> Result<ExitCode, Failure> {
    let locks = locks(arguments);
    let first_seed = arguments.seed.unwrap_or_else(|| rand::random_range(0..1_000_000));
    check_arguments(arguments, &locks).map_err(Failure::BadInput)?;
    // The proxy needs two descriptors for each connection, and the usual soft limit is low.
    let files = getrlimit(Resource::Nofile);
    _ = setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files });

    let runtime = tokio::runtime::Runtime::new().context("cannot start the runtime")?;
    runtime.block_on(run_all(arguments, &locks, first_seed))
}

async fn run_all(
    arguments: &RunArguments,
    locks: &[LockKind],
    first_seed: u64,
) -> Result<ExitCode, Failure> {
    let interrupt = catch_signals()?;
    let binary = interrupt.run_until_cancelled(Binary::find(arguments.redis_bin.as_deref())).await;
    let binary = binary.ok_or(Failure::Interrupted)??;
    let environment = Environment::new(arguments.backend.resolve(), &binary.version);

    let seeds = (0..arguments.test_count).map(|offset| first_seed.wrapping_add(offset));
    let runs: Vec<(u64, LockKind)> =
        seeds.flat_map(|seed| locks.iter().map(move |&lock| (seed, lock))).collect();
    let mut summaries = Vec::new();
    for (index, &(seed, lock)) in runs.iter().enumerate() {
        let manifest = Manifest::new(scenario(arguments, lock, seed)?, environment.clone());
        let folder = RunFolder::create(&arguments.out, &manifest);
        let folder =
            folder.map_err(if index == 0 { Failure::BadInput } else { Failure::Environment })?;
        let progress = Progress::start(&manifest.scenario, index + 1, runs.len());
        let summary = trial::run(manifest, &binary, &folder, progress, &interrupt).await;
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
        let mut program = super::program();
        if let Some(path) = &arguments.redis_bin {
            program.extend(["--redis-bin".to_owned(), path.display().to_string()]);
        }
        report::print_results(&summaries, &program)?;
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

fn locks(arguments: &RunArguments) -> Vec<LockKind> {
    let mut locks = Vec::new();
    for &lock in &arguments.lock {
        if !locks.contains(&lock) {
            locks.push(lock);
        }
    }
    if locks.is_empty() {
        let hosted =
            |lock: &LockKind| arguments.topology.is_none_or(|topology| lock.runs_on(topology));
        locks.extend(LockKind::value_variants().iter().copied().filter(hosted));
    }
    locks
}

/// Every run is checked before the first one starts.
fn check_arguments(arguments: &RunArguments, locks: &[LockKind]) -> Result<()> {
    locks.iter().try_for_each(|&lock| scenario(arguments, lock, 0).map(drop))?;
    let replicated = locks.iter().any(|&lock| topology(arguments, lock).replicas() > 0);
    ensure!(
        replicated || matches!(arguments.replica_acks, None | Some(ReplicaAcks::Count(0))),
        "--replica-acks needs replicas; use --topology sentinel or cluster"
    );
    Ok(())
}

fn topology(arguments: &RunArguments, lock: LockKind) -> Topology {
    arguments.topology.unwrap_or(lock.default_topology())
}

fn scenario(arguments: &RunArguments, lock: LockKind, seed: u64) -> Result<Scenario> {
    let topology = topology(arguments, lock);
    let default = Knobs::DEFAULT;
    let knobs = Knobs {
        concurrency: arguments.concurrency,
        workers: arguments.workers.unwrap_or(default.workers.min(arguments.concurrency)),
        keys: arguments.keys,
        time_limit: arguments.time_limit.unwrap_or(default.time_limit),
        rate: arguments.rate,
        lease: arguments.lease.unwrap_or(default.lease),
        fixed_lease: arguments.fixed_lease,
        wait: arguments.wait.unwrap_or(default.wait),
        hold: arguments.hold.unwrap_or(default.hold),
        nemesis_interval: arguments.nemesis_interval.unwrap_or(default.nemesis_interval),
        replica_acks: match arguments.replica_acks {
            // In a comparison, the flag is for those of the locks that have replicas.
            Some(ReplicaAcks::Count(count)) if topology.replicas() > 0 => count,
            Some(ReplicaAcks::All) => topology.replicas(),
            _ => 0,
        },
        expect_safe: arguments.expect.is_some(),
    };
    Scenario::new(lock, topology, &arguments.nemesis, seed, knobs)
}
