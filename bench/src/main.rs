//! Times the locks, the harness and the checkers. `scripts/bench` is the way to the first two.

mod locks;
mod peer;
mod public;
mod speed;
mod synthetic;

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::Result;
use clap::Parser;

#[derive(Parser)]
enum Job {
    /// The locks against their peers, and the harness against its targets
    #[command(name = "speed", override_usage = "scripts/bench [OPTIONS] [CASE]...")]
    Speed(speed::Arguments),
    /// The checkers, on generated histories
    Locks,
    /// The checkers, on the histories that a folder's VERDICTS.tsv lists
    Public { folder: PathBuf },
}

fn main() -> Result<ExitCode> {
    let met = match Job::parse() {
        // A miss is in its table: on a noisy machine it is news, not a failure.
        Job::Speed(arguments) => speed::run(&arguments).map(|()| true)?,
        // The scale first, before the peer has raised this process's peak memory.
        Job::Locks => locks::scale()? & locks::against_peer()?,
        Job::Public { folder } => public::run(&folder)?,
    };
    Ok(if met { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn timed<T>(work: impl FnOnce() -> T) -> (T, Duration) {
    let began = Instant::now();
    (work(), began.elapsed())
}

fn median(mut times: Vec<Duration>) -> Duration {
    times.sort();
    times[times.len() / 2]
}

fn target(met: bool, description: impl std::fmt::Display) -> bool {
    println!("{} {description}", if met { "met   " } else { "MISSED" });
    met
}
