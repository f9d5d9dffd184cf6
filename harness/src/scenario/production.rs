//! The settings that a run takes from a production configuration, and what follows from them.

use std::collections::BTreeMap;
use std::str::FromStr;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Nemesis, Scenario, Topology};

pub const NO_EVICTION: &str = "noeviction";
/// The harness's own failure timeout, with which a failover fits in a short run.
const QUICK_TIMEOUT: Duration = Duration::from_secs(1);
/// For the election and the promotion.
const TAKEOVER: Duration = Duration::from_secs(2);
/// Below this, a server's own overhead can make it evict.
const AMPLE_MEMORY: u64 = 64 << 20;

/// What is kept of one file. It holds no value of any setting that was ignored.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct Imported {
    pub file: String,
    /// The primary that was chosen among several.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub master: Option<String>,
    /// Checked, spelled one way, and with Redis's default where the file is silent.
    pub applied: BTreeMap<String, String>,
    pub ignored: Vec<String>,
}

#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
pub struct Production {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub redis_conf: Option<Imported>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sentinel_conf: Option<Imported>,
}

impl Production {
    pub fn get<T: FromStr>(&self, name: &str) -> Option<T> {
        let mut files = self.redis_conf.iter().chain(&self.sentinel_conf);
        files.find_map(|file| file.applied.get(name))?.parse().ok()
    }

    pub fn is(&self, name: &str, value: &str) -> bool {
        self.get::<String>(name).is_some_and(|found| found == value)
    }

    pub fn min_replicas(&self) -> usize {
        match self.get("min-replicas-max-lag") {
            Some(0) => 0,
            _ => self.get("min-replicas-to-write").unwrap_or(0),
        }
    }

    /// Whether a server that is killed has all that it acknowledged when it comes back.
    pub fn is_durable(&self) -> bool {
        self.redis_conf.is_none()
            || self.is("appendonly", "yes") && self.is("appendfsync", "always")
    }

    /// The policy under which `nemesis`, if it is one of the evictions, fills a server.
    pub fn eviction_policy(&self, nemesis: Nemesis) -> String {
        match (self.get::<u64>("maxmemory"), self.get("maxmemory-policy")) {
            (Some(1..), Some(policy)) => policy,
            (Some(_), _) => NO_EVICTION.to_owned(),
            _ if nemesis == Nemesis::Evict => "volatile-random".to_owned(),
            _ => "allkeys-random".to_owned(),
        }
    }

    pub fn is_short_of_memory(&self) -> bool {
        self.get("maxmemory").is_some_and(|bytes| (1..AMPLE_MEMORY).contains(&bytes))
    }
}

impl Scenario {
    fn imported_timeout(&self) -> Option<Duration> {
        let name = match self.topology {
            Topology::Sentinel => "down-after-milliseconds",
            Topology::Cluster => "cluster-node-timeout",
            Topology::Standalone | Topology::Independent => return None,
        };
        self.production.get(name).map(Duration::from_millis)
    }

    /// After this long without an answer, nodes take another for dead.
    pub fn failure_timeout(&self) -> Duration {
        self.imported_timeout().unwrap_or(QUICK_TIMEOUT)
    }

    /// About how long a failover takes, if its timeout was imported.
    pub fn failover_time(&self) -> Option<Duration> {
        // Cluster pings a node only after half the timeout, and counts from then.
        let share = if self.topology == Topology::Cluster { 1.5 } else { 1.0 };
        let timeout = self.imported_timeout().filter(|_| self.can_fail_over())?;
        Some(timeout.mul_f64(share) + TAKEOVER)
    }

    /// For how long `kill-server-delayed` keeps a server down.
    pub fn long_downtime(&self) -> Duration {
        self.knobs.past_the_lease().max(self.failover_time().unwrap_or_default())
    }

    /// How much longer than usual Redis may need to fail over or recover, with a split election.
    pub fn slack(&self) -> Duration {
        let Some(timeout) = self.imported_timeout() else { return Duration::ZERO };
        match self.production.get("failover-timeout").map(Duration::from_millis) {
            Some(failover_timeout) => timeout + failover_timeout * 2,
            None => timeout * 6,
        }
    }

    pub fn can_fail_over(&self) -> bool {
        self.layout().replicas > 0
            && !match self.topology {
                Topology::Cluster => self.production.is("cluster-replica-no-failover", "yes"),
                _ => self.production.is("replica-priority", "0"),
            }
    }

    /// A lease that ends before the failover hides an overlap that a longer one would show.
    pub fn lease_warning(&self) -> Option<String> {
        let lease = self.knobs.lease;
        let failover = self.failover_time().filter(|it| lease < *it && self.allows_failover())?;
        Some(format!(
            "the lease, {lease:?}, is shorter than a failover, which takes about {failover:.0?}. A \
             holder on the old primary may be done before the new one grants; try a longer --lease too"
        ))
    }
}
