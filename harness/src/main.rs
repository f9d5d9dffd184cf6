//! Lockstorm's harness. Data flows one way:
//!
//! ```text
//! flags -> scenario -> cluster + network + workers -> director
//!     -> history on disk -> checkers -> summary -> report
//! ```

#[cfg(not(target_os = "linux"))]
compile_error!(
    "the Lockstorm harness runs on Linux only; use a Linux container or virtual machine"
);

mod cli;
mod clock;
mod cluster;
mod commands;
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
mod scenario;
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
        Command::Check(arguments) => commands::check(&arguments),
        Command::CheckDriver(arguments) => commands::check_driver(&arguments),
        Command::Export(arguments) => commands::export(&arguments),
        Command::Doctor(arguments) => commands::doctor(&arguments),
        Command::Clean(arguments) => commands::clean(&arguments),
        Command::Worker { rslock } => {
            driver::serve(rslock).map(|()| ExitCode::SUCCESS).map_err(Failure::from)
        }
    };
    result.unwrap_or_else(|failure| {
        report::complain(&failure);
        failure.exit_code()
    })
}
