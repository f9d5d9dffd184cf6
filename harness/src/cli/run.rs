//! The flags of a run, which are also a campaign's settings.

use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, ValueEnum};

use super::site::SiteArguments;
use super::values::{duration, option};
use crate::scenario::{Knobs, LockKind, Override, Selection, Topology, WorkloadKind};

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
