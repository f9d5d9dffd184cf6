//! The options of a run. Flags, campaign files and the library's builder share one parser.

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::LazyLock;
use std::time::Duration;

use anyhow::anyhow;
use clap::{Arg, Args, Command, FromArgMatches, ValueEnum};

use crate::backend::BackendOptions;
use crate::nemesis::Selection;
use crate::scenario::Override;
use crate::setup::{Acks, App, DelayOptions, Hold, Knobs, Lock, ReadyDriver, Setup, Topology};
use crate::text::{parse_duration, parse_option};
use crate::workload::Workload;

static COMMAND: LazyLock<Command> = LazyLock::new(|| {
    RunOptions::augment_args(Command::new("run").no_binary_name(true).disable_help_flag(true))
});

#[derive(Args)]
pub struct RunOptions {
    /// The faults to inject
    #[arg(
        long,
        value_name = "LIST",
        required_unless_present = "dry_run",
        value_delimiter = ',',
        ignore_case = true
    )]
    pub nemesis: Vec<Selection>,
    /// What the clients use
    #[arg(long, default_value = "lock", ignore_case = true)]
    pub workload: Workload,
    /// The locks to test, one run each [default: those of reentrant, fair, multi and redlock
    /// that the topology and the driver support]
    #[arg(long, value_name = "LIST", value_delimiter = ',', ignore_case = true)]
    pub lock: Vec<Lock>,
    /// The Redis deployment [default: cluster for reentrant and fair, independent for multi and
    /// the RedLocks, standalone for the rest]
    #[arg(long, ignore_case = true)]
    pub topology: Option<Topology>,
    #[arg(long, value_name = "NAME_OR_COMMAND", help = driver_help())]
    pub driver: Vec<String>,
    /// A setting for the driver, or a ready driver's `version`; may be repeated
    #[arg(long, value_name = "KEY=VALUE", requires = "driver", value_parser = parse_option)]
    pub driver_option: Vec<(String, String)>,
    /// Apply what matters to locks from a redis.conf, the output of CONFIG GET *, a ConfigMap or an
    /// ElastiCache parameter group
    #[arg(long, value_name = "FILE")]
    pub redis_conf: Option<PathBuf>,
    /// The same from a sentinel.conf, the output of SENTINEL MASTERS or a ConfigMap, on --topology sentinel
    #[arg(long, value_name = "FILE")]
    pub sentinel_conf: Option<PathBuf>,
    /// Which of the primaries in that file to imitate
    #[arg(long, value_name = "NAME", requires = "sentinel_conf")]
    pub sentinel_master: Option<String>,
    /// The replicas of each primary [default: 2 on sentinel, 1 on cluster]
    #[arg(long, value_name = "N")]
    pub replicas: Option<usize>,
    #[command(flatten)]
    pub backend: BackendOptions,
    /// The number of clients
    #[arg(long, value_name = "N", default_value_t = Knobs::DEFAULT.concurrency)]
    pub concurrency: usize,
    /// The number of processes that host the clients [default: 4, or one for each client if fewer]
    #[arg(long, value_name = "N")]
    pub workers: Option<usize>,
    /// The number of lock names
    #[arg(long, value_name = "N", default_value_t = Knobs::DEFAULT.keys)]
    pub keys: usize,
    /// How many of them one acquire of a MultiLock takes [default: 2 or 3]
    #[arg(long, value_name = "N")]
    pub keys_per_acquire: Option<usize>,
    /// How long each run lasts, or longer if its faults need it [default: 15s]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    pub time_limit: Option<Duration>,
    /// Outermost acquires per second, over all clients; 0 is no limit. Latency counts from when
    /// each was due
    #[arg(long, value_name = "HZ", default_value_t = Knobs::DEFAULT.rate)]
    pub rate: f64,
    /// The locks' lease [default: 6s]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    pub lease: Option<Duration>,
    /// Never renew a lease
    #[arg(long)]
    pub fixed_lease: bool,
    /// How long an acquire waits; 0 is a single try [default: 1s]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    pub wait: Option<Duration>,
    /// How long a client works under the lock, or a range such as 200ms..10s. Aimed faults keep
    /// within it [default: 5ms, and as long as an aimed fault needs]
    #[arg(long, value_name = "DURATION")]
    pub hold: Option<Hold>,
    #[command(flatten)]
    pub delays: DelayOptions,
    /// How long a fault lasts; the calm between two is 40% of this [default: 5s]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    pub nemesis_interval: Option<Duration>,
    /// How many replicas must acknowledge each grant and renewal; `default` leaves the lock as it
    /// comes [default: 0]
    #[arg(long, value_name = "N|all|default", value_parser = replica_acks)]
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
    /// Keep every command and reply in commands.jsonl, not only those around violations
    #[arg(long)]
    pub trace: bool,
    /// Show the runs, and which imported settings are applied and ignored, but start nothing
    #[arg(long)]
    pub dry_run: bool,
    #[command(flatten)]
    pub output: OutputOptions,

    /// Only an app's file sets this.
    #[arg(skip)]
    pub app: Option<App>,
}

/// Where the result of a run or an exploration goes.
#[derive(Args)]
pub struct OutputOptions {
    /// Where each result gets its folder
    #[arg(long, value_name = "DIR", default_value = "results")]
    pub out: PathBuf,
    /// The name of that folder, which a campaign chooses
    #[arg(long, hide = true)]
    pub folder: Option<PathBuf>,
    /// Print one line of JSON for each result, and nothing else
    #[arg(long)]
    pub json: bool,
}

impl RunOptions {
    pub fn flags() -> impl Iterator<Item = &'static Arg> {
        COMMAND.get_arguments()
    }

    /// An error is one line, without the usage that the command line would add.
    pub fn parse<T: Clone + Into<OsString>>(
        flags: impl IntoIterator<Item = T>,
    ) -> anyhow::Result<Self> {
        let parsed = COMMAND.clone().try_get_matches_from(flags);
        parsed.and_then(|matches| Self::from_arg_matches(&matches)).map_err(|error| {
            let text = error.to_string();
            let lines = text.trim_start_matches("error: ").lines().map(str::trim);
            let cause = lines
                .take_while(|line| !line.starts_with("Usage:"))
                .filter(|line| !line.is_empty());
            anyhow!("{}", Vec::from_iter(cause).join(" "))
        })
    }
}

fn driver_help() -> String {
    format!(
        "Test another lock: {}, or a command that speaks the driver protocol. Repeat it to \
         have several share the keys",
        ReadyDriver::names("")
    )
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Expectation {
    Safe,
}

#[derive(Clone, Copy)]
pub enum ReplicaAcks {
    Count(usize),
    All,
    Default,
}

impl ReplicaAcks {
    /// In a comparison, a count is for those of the locks that have replicas.
    pub(super) fn of(self, setup: &Setup) -> Acks {
        match self {
            Self::Count(count) if setup.topology.is_replicated() => Acks::Count(count),
            Self::Count(_) => Acks::NONE,
            Self::All => Acks::Count(setup.layout().replicas),
            Self::Default => Acks::Default,
        }
    }
}

pub(super) fn replica_acks(text: &str) -> Result<ReplicaAcks, String> {
    if text.eq_ignore_ascii_case("all") {
        return Ok(ReplicaAcks::All);
    }
    if text.eq_ignore_ascii_case(Acks::DEFAULT_WORD) {
        return Ok(ReplicaAcks::Default);
    }
    text.parse()
        .map(ReplicaAcks::Count)
        .map_err(|_| "write a number of replicas, `all` or `default`".to_owned())
}
