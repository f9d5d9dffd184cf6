//! Times the checkers, and fails if a verdict is wrong or a target is missed.

mod locks;
mod peer;
mod public;
mod synthetic;

use std::path::Path;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};

fn main() -> Result<ExitCode> {
    let arguments = Vec::from_iter(std::env::args().skip(1));
    let met = match &Vec::from_iter(arguments.iter().map(String::as_str))[..] {
        // The scale first, before the peer has raised this process's peak memory.
        ["locks"] => locks::scale()? & locks::against_peer()?,
        ["public", folder] => public::run(Path::new(folder))?,
        _ => bail!("usage: lockstorm-bench locks | public FOLDER (which holds VERDICTS.tsv)"),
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
