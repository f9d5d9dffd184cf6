//! The arguments of each subcommand but `run`.

use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use lockstorm_checkers::Model;

use crate::backend::{BackendOptions, ServerOption, ToxiproxyOption};
use crate::campaign::Shard;
use crate::comparison::GateOptions;
use crate::process::Owner;
use crate::run::Changes;
use crate::setup::{Language, Lock, Topology};
use crate::text::{parse_duration, parse_option};
use crate::workload::Workload;

#[derive(Args)]
pub struct CampaignArguments {
    /// A campaign, in TOML
    pub file: PathBuf,
    /// Play only this part of it, counted from 1
    #[arg(long, value_name = "I/N", default_value = "1/1")]
    pub shard: Shard,
    /// The first seed, in place of the file's. Give every shard the same
    #[arg(long, value_name = "N")]
    pub seed: Option<u64>,
    /// Start no run that would end later than this, in place of the file's budget
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    pub time_budget: Option<Duration>,
    /// List the runs and estimate their time, but start nothing
    #[arg(long)]
    pub dry_run: bool,
    /// Earlier runs or their merged report, to show what is new, fixed and slower. An empty folder
    /// is a first night
    #[arg(long, value_name = "DIR")]
    pub baseline: Option<PathBuf>,
    #[command(flatten)]
    pub gate: GateOptions,
    #[command(flatten)]
    pub backend: BackendOptions,
    /// Where the runs and the reports go [default: a folder in `results`]
    #[arg(long, value_name = "DIR")]
    pub out: Option<PathBuf>,
    /// Print one line of JSON for each run, and nothing else
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
pub struct ReportArguments {
    /// Folders of runs, campaigns or shards, or folders that hold them
    #[arg(value_name = "DIR", required = true)]
    pub folders: Vec<PathBuf>,
    /// Earlier runs or their merged report, to show what is new, fixed and slower. An empty folder
    /// is a first night
    #[arg(long, value_name = "DIR")]
    pub baseline: Option<PathBuf>,
    #[command(flatten)]
    pub gate: GateOptions,
    /// Where the report's files go [default: the one folder given, else a new one in `results`]
    #[arg(long, value_name = "DIR")]
    pub out: Option<PathBuf>,
    /// Print comparison.json on one line, and nothing else
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
pub struct ReplayArguments {
    /// A run folder, or its scenario.json
    #[arg(value_name = "DIR")]
    pub path: PathBuf,
    /// How many times
    #[arg(long, value_name = "N", default_value_t = 10, value_parser = clap::value_parser!(u64).range(1..=10_000))]
    pub test_count: u64,
    #[command(flatten)]
    pub driver: DriverArguments,
    #[command(flatten)]
    pub backend: BackendOptions,
    /// Where each run gets its folder
    #[arg(long, value_name = "DIR", default_value = "results")]
    pub out: PathBuf,
    /// Print one JSON summary for each run, and nothing else
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    pub changes: Changes,
}

#[derive(Args)]
pub struct DriverArguments {
    /// The driver's command in place of the stored one, which has no secrets; one for each driver
    #[arg(long = "driver", value_name = "COMMAND")]
    pub commands: Vec<String>,
    /// A setting for the driver in place of the stored one, such as a secret; may be repeated
    #[arg(long = "driver-option", value_name = "KEY=VALUE", value_parser = parse_option)]
    pub options: Vec<(String, String)>,
}

#[derive(Args)]
pub struct ShrinkArguments {
    /// The folder of a run that shows a violation
    #[arg(value_name = "DIR")]
    pub path: PathBuf,
    /// Start no run that would end later than this
    #[arg(long, value_name = "DURATION", default_value = "10m", value_parser = parse_duration)]
    pub time_budget: Duration,
    #[command(flatten)]
    pub driver: DriverArguments,
    #[command(flatten)]
    pub backend: BackendOptions,
    /// The folder to write [default: `shrunk` in the run's]
    #[arg(long, value_name = "DIR")]
    pub out: Option<PathBuf>,
}

#[derive(Args)]
pub struct CheckArguments {
    /// A run folder, a folder of run folders, or a history file
    pub path: PathBuf,
    /// Read the file as Jepsen's EDN, text log or JSON, and check it against this model
    #[arg(long, ignore_case = true, value_parser = model())]
    pub model: Option<Model>,
    /// What each of the model's registers starts with, as EDN or JSON [default: nil]
    #[arg(long, value_name = "VALUE", requires = "model", allow_hyphen_values = true)]
    pub initial: Option<String>,
    /// Take each value as [key value], as Jepsen's independent tests write them
    #[arg(long, requires = "model")]
    pub independent: bool,
    /// When the search for an order gives up [default: 60s]
    #[arg(long, value_name = "DURATION", requires = "model", value_parser = parse_duration)]
    pub time_limit: Option<Duration>,
    /// The memory at which it gives up [default: 1024]
    #[arg(long, value_name = "MIB", requires = "model", value_parser = clap::value_parser!(u32).range(1..))]
    pub memory_limit: Option<u32>,
    /// Also write each history's page: into this folder, or to this file if it ends in .html
    #[arg(long, value_name = "DIR", conflicts_with = "model")]
    pub out: Option<PathBuf>,
    /// Print one JSON summary for each history, and nothing else
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
pub struct CheckDriverArguments {
    /// A ready driver's name, or a command in quotes
    #[arg(value_name = "NAME_OR_COMMAND")]
    pub driver: String,
    /// A setting for the driver, or a ready driver's `version`; may be repeated
    #[arg(long, value_name = "KEY=VALUE", value_parser = parse_option)]
    pub driver_option: Vec<(String, String)>,
    /// `lock`, `read-write`, `semaphore` or `expirable-semaphore`
    #[arg(long, default_value = "lock", ignore_case = true, hide_possible_values = true)]
    pub workload: Workload,
    /// The lock to ask for [default: the first that the driver supports]
    #[arg(long, ignore_case = true)]
    pub lock: Option<Lock>,
    /// The Redis deployment [default: the simplest that the driver supports]
    #[arg(long, ignore_case = true)]
    pub topology: Option<Topology>,
    #[command(flatten)]
    pub backend: BackendOptions,
}

#[derive(Args)]
pub struct NewDriverArguments {
    #[arg(ignore_case = true, value_parser = language())]
    pub language: String,
    /// Where the files go
    #[arg(long, value_name = "DIR", default_value = "lockstorm-driver")]
    pub out: PathBuf,
}

#[derive(Args)]
pub struct ExportArguments {
    /// A run folder, a folder of run folders, or a history file
    pub path: PathBuf,
    /// Where the files go [default: `export` in the run's folder, or a folder beside the file]
    #[arg(long, value_name = "DIR")]
    pub out: Option<PathBuf>,
}

#[derive(Args)]
pub struct DoctorArguments {
    #[command(flatten)]
    pub redis_bin: ServerOption,
    #[command(flatten)]
    pub toxiproxy: ToxiproxyOption,
}

#[derive(Args)]
pub struct CleanArguments {
    #[command(flatten)]
    pub toxiproxy: ToxiproxyOption,
    /// Wait for the end of standard input, and then remove what this harness left
    #[arg(long, hide = true)]
    pub after: Option<Owner>,
}

fn language() -> PossibleValuesParser {
    PossibleValuesParser::new(Language::with_a_sample().map(|language| language.name.as_str()))
}

fn model() -> impl TypedValueParser<Value = Model> {
    PossibleValuesParser::new(["cas-register", "kv", "multi-register", "mutex", "set"])
        .try_map(|name| serde_json::from_value(name.to_lowercase().into()))
}
