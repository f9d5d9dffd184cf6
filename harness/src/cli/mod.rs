//! The command line: its subcommands, and their examples.

mod app_arguments;
mod arguments;
mod commands;

use std::process::ExitCode;

use app_arguments::AppArguments;
use arguments::*;
use clap::{CommandFactory, Parser, Subcommand};

use crate::explore::ExploreOptions;
use crate::outcome::Failure;
use crate::run::RunOptions;
use crate::{driver, relay, terminal};

const EXAMPLES: &str = "\
Examples:
  lockstorm --nemesis partition
  lockstorm --nemesis partition --lock reentrant --topology sentinel --expect safe
  lockstorm --nemesis pause,kill --lock redlock --backend local
  lockstorm --nemesis all --lock fair --time-limit 10m --image valkey/valkey:8
  lockstorm --nemesis pause-client --lock simple,broken-blind-delete
  lockstorm --nemesis partition --driver redis-py --sentinel-conf sentinel.conf --lease 60s
  lockstorm --redis-conf configmap.yaml --sentinel-conf configmap.yaml --dry-run
  lockstorm --nemesis partition --workload queue --topology sentinel
  lockstorm explore --driver redis-py
  lockstorm app examples/payouts/pays-twice.toml
  lockstorm campaign campaigns/smoke.toml
  lockstorm shrink results/RUN
  lockstorm check-driver 'node driver.js'
  lockstorm check results/RUN
  lockstorm check history.edn --model cas-register

Exit codes: 0 every promise kept, 1 a promise broken, 2 bad input, 3 inconclusive,
4 the harness or its environment failed, 130 interrupted.";

const EXPLORE_EXAMPLES: &str = "\
Examples:
  lockstorm explore --driver 'node driver.js'
  lockstorm explore --lock redlock --time-budget 2m
  lockstorm replay results/EXPLORATION/01-release-not-atomic";

const APP_EXAMPLES: &str = "\
Examples:
  lockstorm app examples/payouts/pays-twice.toml
  lockstorm app examples/payouts/repaired.toml --nemesis partition --topology sentinel

A flag replaces the file's setting of the same name.";

const CAMPAIGN_EXAMPLES: &str = "\
Examples:
  lockstorm campaign campaigns/smoke.toml
  lockstorm campaign campaigns/nightly.toml --dry-run
  lockstorm campaign campaigns/nightly.toml --shard 2/4 --seed 1200 --out shard-2

The same command resumes a campaign that was interrupted.";

const REPORT_EXAMPLES: &str = "\
Examples:
  lockstorm report results
  lockstorm report shard-1 shard-2 shard-3 --out tonight --baseline last-nights-shards";

const REPLAY_EXAMPLES: &str = "\
Examples:
  lockstorm shrink results/RUN --out tests/stuck-lock
  lockstorm replay tests/stuck-lock
  lockstorm replay tests/stuck-lock --lock simple --test-count 3
  lockstorm replay results/RUN --replica-acks all

A scenario with a --driver command runs that command, so read one that is not yours first.";

/// Runs Redis locks through faults, and checks what they promised. Linux only.
#[derive(Parser)]
#[command(version, after_help = EXAMPLES, arg_required_else_help = true)]
#[command(args_conflicts_with_subcommands = true, subcommand_negates_reqs = true)]
struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    run: RunOptions,
}

impl Cli {
    fn completions(shell: clap_complete::Shell) -> String {
        let mut script = Vec::new();
        clap_complete::generate(shell, &mut Self::command(), "lockstorm", &mut script);
        String::from_utf8_lossy(&script).into_owned()
    }

    fn into_command(self) -> Command {
        self.command.unwrap_or(Command::Run(Box::new(self.run)))
    }
}

#[derive(Subcommand)]
enum Command {
    /// Start Redis, drive locks through faults and check the history (the default)
    #[command(after_help = EXAMPLES)]
    Run(Box<RunOptions>),
    /// Try a fault at each of a lock's commands, and name the bugs that show
    #[command(after_help = EXPLORE_EXAMPLES)]
    Explore(ExploreOptions),
    /// Run copies of your own service under faults, and judge them by your own check
    #[command(after_help = APP_EXAMPLES)]
    App(AppArguments),
    /// Play every run of a campaign file, and compare them
    #[command(after_help = CAMPAIGN_EXAMPLES)]
    Campaign(CampaignArguments),
    /// Compare the runs in some folders, or merge a campaign's shards
    #[command(after_help = REPORT_EXAMPLES)]
    Report(ReportArguments),
    /// Play a run's steps or a finding's schedule again, and say how often it fails in the same way
    #[command(after_help = REPLAY_EXAMPLES)]
    Replay(Box<ReplayArguments>),
    /// Cut a failing run down to the fewest steps, clients and keys
    #[command(after_help = REPLAY_EXAMPLES)]
    Shrink(ShrinkArguments),
    /// Check a run folder or a history file
    #[command(
        after_help = "Examples:\n  lockstorm check results\n  lockstorm check history.jsonl --out page.html\n  lockstorm check history.edn --model cas-register"
    )]
    Check(CheckArguments),
    /// Try a driver against the protocol, and say what is wrong
    #[command(after_help = "Example:\n  lockstorm check-driver 'node driver.js'")]
    CheckDriver(CheckDriverArguments),
    /// Write the protocol loop for a language, and a sample driver to put your own lock into
    #[command(after_help = "Example:\n  lockstorm new-driver java --out src/test/lockstorm")]
    NewDriver(NewDriverArguments),
    /// Write a run's history as CSV, and as EDN for Knossos
    #[command(after_help = "Example:\n  lockstorm export results/RUN")]
    Export(ExportArguments),
    /// Say what this machine can run, and how to get the rest
    Doctor(DoctorArguments),
    /// Remove the containers, networks, proxies and processes that killed runs left
    Clean(CleanArguments),
    /// Print a shell's completion script
    #[command(
        after_help = "Example:\n  lockstorm completions bash > ~/.local/share/bash-completion/completions/lockstorm"
    )]
    Completions {
        #[arg(ignore_case = true)]
        shell: clap_complete::Shell,
    },
    /// Host Lockstorm's own locks behind the driver protocol, on standard input and output
    Worker {
        /// Host the rslock crate's lock instead
        #[arg(long, hide = true)]
        rslock: bool,
    },
    /// Stand in front of a driver that serves one client at a time, or cannot limit a wait
    #[command(hide = true)]
    Relay {
        #[arg(last = true, required = true)]
        driver: Vec<std::ffi::OsString>,
    },
}

/// Runs the `lockstorm` command.
pub fn main() -> ExitCode {
    let result = match Cli::parse().into_command() {
        Command::Run(arguments) => commands::run(&arguments),
        Command::Explore(arguments) => commands::explore(&arguments),
        Command::App(arguments) => commands::app(&arguments),
        Command::Campaign(arguments) => commands::campaign(&arguments),
        Command::Report(arguments) => commands::report(&arguments),
        Command::Replay(arguments) => commands::replay(&arguments),
        Command::Shrink(arguments) => commands::shrink(&arguments),
        Command::Check(arguments) => commands::check(&arguments),
        Command::CheckDriver(arguments) => commands::check_driver(&arguments),
        Command::NewDriver(arguments) => commands::new_driver(&arguments),
        Command::Relay { driver } => {
            relay::serve(driver).map(|()| ExitCode::SUCCESS).map_err(Failure::from)
        }
        Command::Export(arguments) => commands::export(&arguments),
        Command::Doctor(arguments) => commands::doctor(&arguments),
        Command::Clean(arguments) => commands::clean(&arguments),
        Command::Completions { shell } => terminal::print(&Cli::completions(shell))
            .map(|()| ExitCode::SUCCESS)
            .map_err(Failure::from),
        Command::Worker { rslock } => {
            let served = if rslock { driver::serve_rslock() } else { driver::serve_own() };
            served.map(|()| ExitCode::SUCCESS).map_err(Failure::from)
        }
    };
    result.unwrap_or_else(|failure| {
        terminal::complain(&failure);
        failure.exit_code()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_subcommand_is_well_formed() {
        Cli::command().debug_assert();
    }
}
