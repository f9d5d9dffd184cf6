//! The subcommands.

mod check;
mod run;
mod trial;

use std::process::ExitCode;

pub use check::check;
pub use run::run;

use crate::summary::Summary;

fn exit_code(summaries: &[Summary]) -> ExitCode {
    let worst = summaries.iter().map(|summary| summary.outcome).max();
    worst.map_or(ExitCode::SUCCESS, |outcome| outcome.exit_code())
}

/// How the user started the harness.
fn program() -> Vec<String> {
    let by_cargo = std::env::var("CARGO_PKG_NAME").is_ok_and(|name| name == env!("CARGO_PKG_NAME"));
    let words: &[&str] = match (by_cargo, cfg!(debug_assertions)) {
        (true, true) => &["cargo", "run", "--"],
        (true, false) => &["cargo", "run", "--release", "--"],
        (false, _) => &["lockstorm"],
    };
    words.iter().map(|&word| word.to_owned()).collect()
}
