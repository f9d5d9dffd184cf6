//! The cases of `scripts/bench`, and how their results are shown.

mod contestants;
mod foreign;
mod harness;
mod heat;
mod held;
mod races;

use std::path::PathBuf;

use anyhow::Result;
use clap::{Args, ValueEnum};
use serde::Serialize;
use serde_json::{Map, Value};

#[derive(Args)]
pub struct Arguments {
    /// The cases to run [default: all]
    #[arg(value_name = "CASE", ignore_case = true)]
    cases: Vec<Case>,
    /// How many times the contestants take turns, for a second each
    #[arg(long, value_name = "N", default_value_t = 7, value_parser = clap::value_parser!(u32).range(1..=1000))]
    rounds: u32,
    /// Print one line of JSON for each case
    #[arg(long)]
    json: bool,
    /// A Python that has redis-py
    #[arg(long, env = "LOCKSTORM_BENCH_PYTHON", hide = true)]
    python: Option<PathBuf>,
    #[arg(long, env = "LOCKSTORM", hide = true, default_value = "target/release/lockstorm")]
    harness: PathBuf,
}

#[derive(Clone, Copy, Eq, Ord, PartialEq, PartialOrd, ValueEnum)]
enum Case {
    // First, while this process's memory has yet to be used for anything else.
    Held,
    Single,
    Parallel,
    ParallelCluster,
    #[value(aliases = ["contended-p99", "contended-rate"])]
    Contended,
    Redlock,
    LockDelay,
    Harness,
    Overhead,
}

/// One result. A ratio above 1 means that Lockstorm is better than its peer, or than its limit.
#[derive(Serialize)]
struct Row {
    case: &'static str,
    ratio: f64,
    /// The lowest and the highest ratio of any round.
    spread: [f64; 2],
    #[serde(skip_serializing_if = "Option::is_none")]
    target: Option<f64>,
    against: String,
    /// By contestant.
    figures: Map<String, Value>,
}

impl Row {
    fn new(case: &'static str, mut ratios: Vec<f64>, target: Option<f64>, against: &str) -> Self {
        let ratio = middle(&mut ratios);
        let spread = [ratios[0], ratios[ratios.len() - 1]].map(rounded);
        Self {
            case,
            ratio: rounded(ratio),
            spread,
            target,
            against: against.to_owned(),
            figures: Map::new(),
        }
    }

    fn with(mut self, name: &str, figures: Value) -> Self {
        self.figures.insert(name.to_owned(), figures);
        self
    }

    fn print(&self) {
        let Self { case, ratio, spread: [low, high], target, against, figures } = self;
        let verdict = target.map(|target| {
            format!("target {target}: {}", if *ratio >= target { "met" } else { "MISSED" })
        });
        println!(
            "{case:<17} {ratio:>7.3}  ({low:.2} to {high:.2}) against {against:<28} {}",
            verdict.unwrap_or_default()
        );
        for (name, figures) in figures {
            let figures =
                figures.as_object().into_iter().flatten().map(|(unit, figure)| {
                    format!("{figure:>9} {unit}", figure = figure.to_string())
                });
            println!("    {name:<20}{}", String::from_iter(figures));
        }
    }
}

/// Sorts them, and returns the median.
fn middle(figures: &mut [f64]) -> f64 {
    figures.sort_by(f64::total_cmp);
    (figures[figures.len() / 2] + figures[(figures.len() - 1) / 2]) / 2.0
}

fn rounded(figure: f64) -> f64 {
    (figure * 1000.0).round() / 1000.0
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let runtime = tokio::runtime::Runtime::new()?;
    let is_wanted = |case: &&Case| arguments.cases.is_empty() || arguments.cases.contains(case);
    for case in Case::value_variants().iter().filter(is_wanted) {
        let rows = match case {
            Case::Held => runtime.block_on(held::run())?,
            Case::Single => runtime.block_on(races::single(arguments))?,
            Case::Parallel => runtime.block_on(races::parallel(arguments))?,
            Case::ParallelCluster => runtime.block_on(races::parallel_cluster(arguments))?,
            Case::Contended => runtime.block_on(races::contended(arguments))?,
            Case::Redlock => runtime.block_on(races::redlock(arguments))?,
            Case::LockDelay => runtime.block_on(races::lock_delay(arguments))?,
            Case::Harness => harness::limits(&arguments.harness)?,
            Case::Overhead => runtime.block_on(harness::overhead(arguments))?,
        };
        for row in rows {
            if arguments.json { println!("{}", serde_json::to_string(&row)?) } else { row.print() }
        }
    }
    Ok(())
}
