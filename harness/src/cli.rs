//! The command line.

use std::net::{Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use clap::{Args, CommandFactory, Parser, Subcommand, ValueEnum};
use lockstorm_checkers::Model;
use url::{Host, Url};

use crate::campaign::Shard;
use crate::owner::Owner;
use crate::scenario::{Knobs, LockKind, Override, Selection, Topology, WorkloadKind};

const EXAMPLES: &str = "\
Examples:
  lockstorm --nemesis partition
  lockstorm --nemesis partition --lock reentrant --topology sentinel --expect safe
  lockstorm --nemesis pause,kill --lock redlock --backend local
  lockstorm --nemesis all --lock fair --time-limit 10m --image valkey/valkey:8
  lockstorm --nemesis pause-client --lock simple,broken-blind-delete
  lockstorm --nemesis partition --driver redis-py --sentinel-conf sentinel.conf --lease 60s
  lockstorm --nemesis partition --workload queue --topology sentinel
  lockstorm campaign campaigns/smoke.toml
  lockstorm shrink results/RUN
  lockstorm check-driver 'node driver.js'
  lockstorm check results/RUN
  lockstorm check history.edn --model cas-register

Exit codes: 0 every promise kept, 1 a promise broken, 2 bad input, 3 inconclusive,
4 the harness or its environment failed, 130 interrupted.";

const CAMPAIGN_EXAMPLES: &str = "\
Examples:
  lockstorm campaign campaigns/smoke.toml
  lockstorm campaign campaigns/nightly.toml --dry-run
  lockstorm campaign campaigns/nightly.toml --shard 2/4 --seed 1200 --out shard-2

The same command resumes a campaign that was interrupted.";

const REPORT_EXAMPLES: &str = "\
Examples:
  lockstorm report results
  lockstorm report shard-1 shard-2 shard-3 --out tonight --baseline last-night";

const REPLAY_EXAMPLES: &str = "\
Examples:
  lockstorm shrink results/RUN --out tests/stuck-lock
  lockstorm replay tests/stuck-lock
  lockstorm replay tests/stuck-lock --lock simple --test-count 3

A scenario with a --driver command runs that command, so read one that is not yours first.";

/// Runs Redis locks through faults, and checks what they promised. Linux only.
#[derive(Parser)]
#[command(version, after_help = EXAMPLES, arg_required_else_help = true)]
#[command(args_conflicts_with_subcommands = true, subcommand_negates_reqs = true)]
pub struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    run: RunArguments,
}

impl Cli {
    pub fn completions(shell: clap_complete::Shell) -> String {
        let mut script = Vec::new();
        clap_complete::generate(shell, &mut Self::command(), "lockstorm", &mut script);
        String::from_utf8_lossy(&script).into_owned()
    }

    pub fn into_command(self) -> Command {
        self.command.unwrap_or(Command::Run(Box::new(self.run)))
    }
}

#[derive(Subcommand)]
pub enum Command {
    /// Start Redis, drive locks through faults and check the history (the default)
    #[command(after_help = EXAMPLES)]
    Run(Box<RunArguments>),
    /// Play every run of a campaign file, and compare them
    #[command(after_help = CAMPAIGN_EXAMPLES)]
    Campaign(CampaignArguments),
    /// Compare the runs in some folders, or merge a campaign's shards
    #[command(after_help = REPORT_EXAMPLES)]
    Report(ReportArguments),
    /// Play a run's steps again, and say how often it fails in the same way
    #[command(after_help = REPLAY_EXAMPLES)]
    Replay(ReplayArguments),
    /// Cut a failing run down to the fewest steps, clients and keys
    #[command(after_help = REPLAY_EXAMPLES)]
    Shrink(ShrinkArguments),
    /// Check a run folder or a history file
    #[command(
        after_help = "Examples:\n  lockstorm check results\n  lockstorm check history.edn --model cas-register"
    )]
    Check(CheckArguments),
    /// Try a driver against the protocol, and say what is wrong
    #[command(after_help = "Example:\n  lockstorm check-driver 'node driver.js'")]
    CheckDriver(CheckDriverArguments),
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
}

#[derive(Args)]
pub struct RunArguments {
    /// The faults to inject
    #[arg(long, value_name = "LIST", required = true, value_delimiter = ',', ignore_case = true)]
    pub nemesis: Vec<Selection>,
    /// What the clients use
    #[arg(long, default_value = "lock", ignore_case = true)]
    pub workload: WorkloadKind,
    /// The locks to test, one run each [default: those of reentrant, fair, multi and redlock
    /// that the topology and the driver support]
    #[arg(long, value_name = "LIST", value_delimiter = ',', ignore_case = true)]
    pub lock: Vec<LockKind>,
    /// The Redis deployment [default: cluster for reentrant and fair, independent for multi and
    /// the RedLocks, standalone for the rest]
    #[arg(long, ignore_case = true)]
    pub topology: Option<Topology>,
    /// Test another lock: redis-py, python-redis-lock, pottery, rslock, or a command that speaks
    /// the driver protocol
    #[arg(long, value_name = "NAME_OR_COMMAND")]
    pub driver: Option<String>,
    /// A setting for the driver, or a ready driver's `version`; may be repeated
    #[arg(long, value_name = "KEY=VALUE", requires = "driver", value_parser = option)]
    pub driver_option: Vec<(String, String)>,
    /// Apply what matters to locks from a production redis.conf
    #[arg(long, value_name = "FILE")]
    pub redis_conf: Option<PathBuf>,
    /// The same from a sentinel.conf, on --topology sentinel
    #[arg(long, value_name = "FILE")]
    pub sentinel_conf: Option<PathBuf>,
    /// Which of the primaries in that file to imitate
    #[arg(long, value_name = "NAME", requires = "sentinel_conf")]
    pub sentinel_master: Option<String>,
    /// The replicas of each primary [default: 2 on sentinel, 1 on cluster]
    #[arg(long, value_name = "N")]
    pub replicas: Option<usize>,
    #[command(flatten)]
    pub site: SiteArguments,
    /// The number of clients
    #[arg(long, value_name = "N", default_value_t = Knobs::DEFAULT.concurrency)]
    pub concurrency: usize,
    /// The number of processes that host the clients [default: 4, or one for each client if fewer]
    #[arg(long, value_name = "N")]
    pub workers: Option<usize>,
    /// The number of lock names
    #[arg(long, value_name = "N", default_value_t = Knobs::DEFAULT.keys)]
    pub keys: usize,
    /// How long each run lasts, or longer if its faults need it [default: 15s]
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    pub time_limit: Option<Duration>,
    /// Outermost acquires per second, over all clients; 0 is no limit. Latency counts from when
    /// each was due
    #[arg(long, value_name = "HZ", default_value_t = Knobs::DEFAULT.rate)]
    pub rate: f64,
    /// The locks' lease [default: 6s]
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    pub lease: Option<Duration>,
    /// Never renew a lease
    #[arg(long)]
    pub fixed_lease: bool,
    /// How long an acquire waits; 0 is a single try [default: 1s]
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    pub wait: Option<Duration>,
    /// How long a client works under the lock [default: 5ms]
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    pub hold: Option<Duration>,
    /// How long a fault lasts; the calm between two is 40% of this [default: 5s]
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    pub nemesis_interval: Option<Duration>,
    /// How many replicas must acknowledge each grant and renewal [default: 0]
    #[arg(long, value_name = "N|all", value_parser = replica_acks)]
    pub replica_acks: Option<ReplicaAcks>,
    /// Fixes the faults and the clients' choices, but not their timing [default: random]
    #[arg(long, value_name = "N")]
    pub seed: Option<u64>,
    /// Repeat each run, with consecutive seeds
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u64).range(1..=10_000))]
    pub test_count: u64,
    /// Require exclusion and sound tokens even where the topology cannot promise them
    #[arg(long, ignore_case = true)]
    pub expect: Option<Expectation>,
    /// Replace a promise: PROPERTY=must-hold, or PROPERTY=may-break:REASON; may be repeated
    #[arg(long, value_name = "PROMISE")]
    pub promise: Vec<Override>,
    /// Go through the motions of each fault but inject nothing: a control, which must exit 3
    #[arg(long)]
    pub placebo: bool,
    /// Where each run gets its folder
    #[arg(long, value_name = "DIR", default_value = "results")]
    pub out: PathBuf,
    /// The name of that folder, for a campaign's run
    #[arg(long, hide = true)]
    pub folder: Option<PathBuf>,
    /// Print one JSON summary for each run, and nothing else
    #[arg(long)]
    pub json: bool,
}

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
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    pub time_budget: Option<Duration>,
    /// List the runs and estimate their time, but start nothing
    #[arg(long)]
    pub dry_run: bool,
    /// An earlier campaign's folder, to show what is new, fixed and slower
    #[arg(long, value_name = "DIR")]
    pub baseline: Option<PathBuf>,
    #[command(flatten)]
    pub site: SiteArguments,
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
    /// An earlier campaign's folder, to show what is new, fixed and slower
    #[arg(long, value_name = "DIR")]
    pub baseline: Option<PathBuf>,
    /// Where index.html, report.md and junit.xml go [default: the one folder given, else a new
    /// one in `results`]
    #[arg(long, value_name = "DIR")]
    pub out: Option<PathBuf>,
}

#[derive(Args)]
pub struct ReplayArguments {
    /// A run folder, or its scenario.json
    #[arg(value_name = "DIR")]
    pub path: PathBuf,
    /// How many times
    #[arg(long, value_name = "N", default_value_t = 10, value_parser = clap::value_parser!(u64).range(1..=10_000))]
    pub test_count: u64,
    /// Play the steps against this lock instead
    #[arg(long, ignore_case = true)]
    pub lock: Option<LockKind>,
    #[command(flatten)]
    pub site: SiteArguments,
    /// Where each run gets its folder
    #[arg(long, value_name = "DIR", default_value = "results")]
    pub out: PathBuf,
    /// Print one JSON summary for each run, and nothing else
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
pub struct ShrinkArguments {
    /// The folder of a run that shows a violation
    #[arg(value_name = "DIR")]
    pub path: PathBuf,
    /// Start no run that would end later than this
    #[arg(long, value_name = "DURATION", default_value = "10m", value_parser = duration)]
    pub time_budget: Duration,
    #[command(flatten)]
    pub site: SiteArguments,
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
    #[arg(long, value_name = "DURATION", requires = "model", value_parser = duration)]
    pub time_limit: Option<Duration>,
    /// The memory at which it gives up [default: 1024]
    #[arg(long, value_name = "MIB", requires = "model", value_parser = clap::value_parser!(u32).range(1..))]
    pub memory_limit: Option<u32>,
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
    #[arg(long, value_name = "KEY=VALUE", value_parser = option)]
    pub driver_option: Vec<(String, String)>,
    /// The lock to ask for [default: the first that the driver supports]
    #[arg(long, ignore_case = true)]
    pub lock: Option<LockKind>,
    /// The Redis deployment [default: the simplest that the driver supports]
    #[arg(long, ignore_case = true)]
    pub topology: Option<Topology>,
    #[command(flatten)]
    pub site: SiteArguments,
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
    pub redis_bin: ServerArgument,
    #[command(flatten)]
    pub toxiproxy: ToxiproxyArgument,
}

#[derive(Args)]
pub struct CleanArguments {
    #[command(flatten)]
    pub toxiproxy: ToxiproxyArgument,
    /// Wait for the end of standard input, and then remove what this harness left
    #[arg(long, hide = true)]
    pub after: Option<Owner>,
}

#[derive(Args)]
pub struct SiteArguments {
    /// Where Redis runs
    #[arg(long, default_value = "auto", ignore_case = true, env = "LOCKSTORM_BACKEND")]
    pub backend: BackendChoice,
    /// A Redis or Valkey image for Docker [default: one made of the local server, else redis:8]
    #[arg(long, value_name = "NAME")]
    pub image: Option<String>,
    #[command(flatten)]
    pub redis_bin: ServerArgument,
    #[command(flatten)]
    pub toxiproxy: ToxiproxyArgument,
}

#[derive(Args)]
pub struct ServerArgument {
    /// The server to run [default: redis-server or valkey-server on the PATH, then the cache]
    #[arg(id = "redis_bin", long = "redis-bin", value_name = "PATH", env = "LOCKSTORM_REDIS_BIN")]
    pub path: Option<PathBuf>,
}

#[derive(Args, Default)]
pub struct ToxiproxyArgument {
    /// A Toxiproxy on this machine, to apply latency and partitions on the clients' links
    #[arg(long = "toxiproxy", value_name = "URL", value_parser = loopback_url)]
    pub address: Option<SocketAddr>,
}

#[derive(Clone, Copy, Eq, PartialEq, ValueEnum)]
pub enum BackendChoice {
    /// Docker if an engine answers, else local processes
    Auto,
    /// Local processes
    Local,
    /// Containers on a private network
    Docker,
}

impl SiteArguments {
    /// Those that were given.
    pub fn flags(&self) -> Vec<String> {
        let backend =
            self.backend.to_possible_value().filter(|_| self.backend != BackendChoice::Auto);
        let flags = [
            flag("--backend", backend.as_ref().map(PossibleValue::get_name)),
            flag("--image", self.image.as_ref()),
            flag("--redis-bin", self.redis_bin.path.as_deref().map(Path::display)),
            self.toxiproxy.flags(),
        ];
        flags.concat()
    }
}

impl ToxiproxyArgument {
    pub fn flags(&self) -> Vec<String> {
        flag("--toxiproxy", self.address.map(|address| format!("http://{address}")))
    }
}

fn flag(name: &str, value: Option<impl ToString>) -> Vec<String> {
    value.map_or_else(Vec::new, |value| vec![name.to_owned(), value.to_string()])
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Expectation {
    Safe,
}

#[derive(Clone, Copy)]
pub enum ReplicaAcks {
    Count(usize),
    All,
}

fn replica_acks(text: &str) -> Result<ReplicaAcks, String> {
    if text.eq_ignore_ascii_case("all") {
        return Ok(ReplicaAcks::All);
    }
    text.parse()
        .map(ReplicaAcks::Count)
        .map_err(|_| "write a number of replicas, or `all`".to_owned())
}

fn option(text: &str) -> Result<(String, String), &'static str> {
    let pair = text.split_once('=').filter(|(key, _)| !key.trim().is_empty());
    let (key, value) = pair.ok_or("write KEY=VALUE, such as version=5.2.1")?;
    Ok((key.trim().to_owned(), value.to_owned()))
}

fn model() -> impl TypedValueParser<Value = Model> {
    PossibleValuesParser::new(["cas-register", "kv", "multi-register", "mutex", "set"])
        .try_map(|name| serde_json::from_value(name.to_lowercase().into()))
}

/// Toxiproxy has to reach the servers, and nothing else may.
fn loopback_url(text: &str) -> Result<SocketAddr, &'static str> {
    let advice = "write the address of a Toxiproxy on this machine, such as http://127.0.0.1:8474";
    let text = if text.contains("://") { text.to_owned() } else { format!("http://{text}") };
    let url = Url::parse(&text)
        .ok()
        .filter(|url| url.scheme() == "http" && url.path() == "/")
        .ok_or(advice)?;
    let ip = match url.host() {
        Some(Host::Domain("localhost")) => Ipv4Addr::LOCALHOST.into(),
        Some(Host::Ipv4(ip)) if ip.is_loopback() => ip.into(),
        Some(Host::Ipv6(ip)) if ip.is_loopback() => ip.into(),
        _ => return Err(advice),
    };
    Ok(SocketAddr::new(ip, url.port().unwrap_or(8474)))
}

/// A bare number is seconds, as in Jepsen.
pub fn duration(text: &str) -> Result<Duration, String> {
    let parsed = match text.trim().parse::<f64>() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).map_err(|error| error.to_string()),
        Err(_) => humantime::parse_duration(text).map_err(|error| error.to_string()),
    };
    parsed.map_err(|cause| format!("{cause}; write a duration such as 500ms, 6s or 2m"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_subcommand_is_well_formed() {
        Cli::command().debug_assert();
    }

    #[test]
    fn durations_take_units_or_mean_seconds() {
        for (text, millis) in
            [("15", 15_000), ("0.25", 250), ("0", 0), ("1.5s", 1500), ("2m", 120_000), ("5 ms", 5)]
        {
            assert_eq!(duration(text), Ok(Duration::from_millis(millis)), "{text}");
        }
        for text in ["", "-1", "nan", "inf", "1e99", "soon"] {
            assert!(duration(text).is_err(), "{text}");
        }
    }
}
