//! The drivers that come with Lockstorm, each a thin layer over a published library.

use std::collections::BTreeMap;

use anyhow::{Result, bail, ensure};

use super::{Program, python};
use crate::scenario::LockKind::{self, Redlock, Reentrant};
use crate::scenario::Topology::{self, Cluster, Independent, Sentinel, Standalone};
use crate::scenario::{Driver, Name, Scenario};

pub const RSLOCK_VERSION: &str = "0.10.0";
const VERSION: &str = "version";
/// Of redis-py, under a lock that is built on it.
const REDIS_VERSION: &str = "redis_version";

pub struct Ready {
    name: &'static str,
    /// The first is its default.
    pub setups: &'static [(LockKind, Topology)],
    options: &'static [&'static str],
    counts_whole_seconds: bool,
    /// Its package, and the driver's source.
    python: Option<(&'static str, &'static str)>,
}

static READY: [Ready; 4] = [
    Ready {
        name: "redis-py",
        setups: &[(Reentrant, Cluster), (Reentrant, Sentinel), (Reentrant, Standalone)],
        options: &[VERSION, "sleep", "socket_timeout", "socket_connect_timeout"],
        counts_whole_seconds: false,
        python: Some(("redis", include_str!("../../drivers/redis_py.py"))),
    },
    Ready {
        name: "python-redis-lock",
        setups: &[(Reentrant, Standalone), (Reentrant, Sentinel)],
        options: &[
            VERSION,
            REDIS_VERSION,
            "signal_expire",
            "socket_timeout",
            "socket_connect_timeout",
        ],
        counts_whole_seconds: true,
        python: Some(("python-redis-lock", include_str!("../../drivers/python_redis_lock.py"))),
    },
    Ready {
        name: "pottery",
        setups: &[(Redlock, Independent), (Reentrant, Standalone)],
        options: &[VERSION, REDIS_VERSION, "socket_timeout", "socket_connect_timeout"],
        counts_whole_seconds: false,
        python: Some(("pottery", include_str!("../../drivers/pottery_redlock.py"))),
    },
    Ready {
        name: "rslock",
        setups: &[(Redlock, Independent), (Reentrant, Standalone)],
        options: &[VERSION, "retry_count", "retry_delay_ms"],
        counts_whole_seconds: false,
        python: None,
    },
];

impl Ready {
    pub fn named(name: &str) -> Option<&'static Self> {
        READY.iter().find(|ready| ready.name.eq_ignore_ascii_case(name.trim()))
    }

    pub(super) fn names() -> String {
        READY.each_ref().map(|ready| ready.name).join(", ")
    }

    /// Refuses, before anything starts, what the driver would refuse or misread.
    pub fn vet(&self, scenario: &Scenario) -> Result<()> {
        let Self { name, setups, options, .. } = self;
        let offered = setups.iter().map(|(lock, host)| format!("{} on {}", Name(lock), Name(host)));
        ensure!(
            setups.contains(&(scenario.lock, scenario.topology)),
            "--driver {name} has no {} lock on {}; it has {}",
            Name(scenario.lock),
            Name(scenario.topology),
            Vec::from_iter(offered).join(", ")
        );
        ensure!(
            !self.counts_whole_seconds || scenario.knobs.lease.subsec_nanos() == 0,
            "{name} would round --lease down; give whole seconds"
        );
        for (key, value) in scenario.driver.iter().flat_map(|Driver { options, .. }| options) {
            let is_plain = |c: char| c.is_ascii_alphanumeric() || c == '.';
            let is_whole = value.parse::<u32>().is_ok();
            match key.as_str() {
                key if !options.contains(&key) => {
                    bail!("{name} has no option {key:?}; choose from {}", options.join(", "))
                }
                VERSION if self.python.is_none() => ensure!(
                    value == RSLOCK_VERSION,
                    "{name} {RSLOCK_VERSION} is built in; for another version, write a driver"
                ),
                VERSION | REDIS_VERSION => ensure!(
                    value.len() <= 32
                        && value.starts_with(|c: char| c.is_ascii_digit())
                        && value.chars().all(is_plain),
                    "the option {key} is {value:?}; write one version, such as 5.2.1"
                ),
                "signal_expire" | "retry_count" | "retry_delay_ms" => ensure!(
                    is_whole && !value.starts_with(['0', '+']),
                    "the option {key} is {value:?}; write a whole number from 1"
                ),
                _ => ensure!(
                    serde_json::from_str::<f64>(value).is_ok_and(|seconds| seconds > 0.0),
                    "the option {key} is {value:?}; write a number of seconds, such as 2 or 0.5"
                ),
            }
        }
        Ok(())
    }

    pub(super) async fn install(&self, options: &BTreeMap<String, String>) -> Result<Program> {
        let Some((package, source)) = self.python else { return Ok(Program::Own(&["--rslock"])) };
        let pinned = |package, option| Some(format!("{package}=={}", options.get(option)?));
        let mut requirements = vec![pinned(package, VERSION).unwrap_or(package.to_owned())];
        requirements.extend(pinned("redis", REDIS_VERSION));
        python::install(&requirements, source).await
    }
}
