//! Lockstorm's harness. Data flows one way:
//!
//! ```text
//! flags or campaign file -> scenario -> cluster + network + workers -> director
//!     -> history on disk -> checkers -> summary -> report
//! ```

#[cfg(not(target_os = "linux"))]
compile_error!(
    "the Lockstorm harness runs on Linux only; use a Linux container or virtual machine"
);

mod campaign;
mod cli;
mod clock;
mod cluster;
mod commands;
mod comparison;
mod conformance;
mod director;
mod driver;
mod export;
mod import;
mod nemesis;
mod network;
mod outcome;
mod owner;
mod report;
mod runs;
mod scenario;
mod shrinking;
mod site;
mod store;
mod summary;
mod supervisor;
mod worker;
mod workload;

use std::process::ExitCode;

use clap::Parser;

use cli::{Cli, Command};
use outcome::Failure;

fn main() -> ExitCode {
    let result = match Cli::parse().into_command() {
        Command::Run(arguments) => commands::run(&arguments),
        Command::Campaign(arguments) => commands::campaign(&arguments),
        Command::Report(arguments) => commands::report(&arguments),
        Command::Replay(arguments) => commands::replay(&arguments),
        Command::Shrink(arguments) => commands::shrink(&arguments),
        Command::Check(arguments) => commands::check(&arguments),
        Command::CheckDriver(arguments) => commands::check_driver(&arguments),
        Command::Export(arguments) => commands::export(&arguments),
        Command::Doctor(arguments) => commands::doctor(&arguments),
        Command::Clean(arguments) => commands::clean(&arguments),
        Command::Completions { shell } => report::print(&Cli::completions(shell))
            .map(|()| ExitCode::SUCCESS)
            .map_err(Failure::from),
        Command::Worker { rslock } => {
            driver::serve(rslock).map(|()| ExitCode::SUCCESS).map_err(Failure::from)
        }
    };
    result.unwrap_or_else(|failure| {
        report::complain(&failure);
        failure.exit_code()
    })
}
