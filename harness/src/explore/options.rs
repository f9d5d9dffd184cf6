//! The options of an exploration. Flags and campaign files share one parser.

use std::time::Duration;

use anyhow::{Result, ensure};
use clap::Args;

use super::trace::WORKERS;
use crate::backend::BackendOptions;
use crate::run::OutputOptions;
use crate::scenario::Scenario;
use crate::setup::{Driver, Knobs, Lock, ReadyDriver, Setup, Topology};
use crate::text::{Name, parse_duration, parse_option, typed};

/// Below this, the harness's own steps would use up a lease. Above it, a schedule takes minutes.
const LEASES: std::ops::RangeInclusive<Duration> =
    Duration::from_millis(500)..=Duration::from_secs(30);

#[derive(Args)]
pub struct ExploreOptions {
    /// Test another lock: a ready driver's name, or a command that speaks the driver protocol
    #[arg(long, value_name = "NAME_OR_COMMAND")]
    pub driver: Option<String>,
    /// A setting for the driver, or a ready driver's `version`; may be repeated
    #[arg(long, value_name = "KEY=VALUE", requires = "driver", value_parser = parse_option)]
    pub driver_option: Vec<(String, String)>,
    /// The lock [default: the first that the driver supports]
    #[arg(long, ignore_case = true)]
    pub lock: Option<Lock>,
    /// `standalone` or `independent` [default: independent for multi and the RedLocks, else standalone]
    #[arg(long, ignore_case = true, hide_possible_values = true)]
    pub topology: Option<Topology>,
    /// The lock's lease. Most schedules last one or two
    #[arg(long, value_name = "DURATION", default_value = "1s", value_parser = parse_duration)]
    pub lease: Duration,
    /// Never renew a lease
    #[arg(long)]
    pub fixed_lease: bool,
    /// Stop after this long, with the findings so far
    #[arg(long, value_name = "DURATION", default_value = "5m", value_parser = parse_duration)]
    pub time_budget: Duration,
    #[command(flatten)]
    pub backend: BackendOptions,
    #[command(flatten)]
    pub output: OutputOptions,
}

impl ExploreOptions {
    pub fn driver(&self) -> Option<Driver> {
        Driver::list(self.driver.as_slice(), &self.driver_option).pop()
    }

    /// The setups to offer the driver, the preferred one first. There is at least one.
    pub fn candidates(&self) -> Result<Vec<Scenario>> {
        ensure!(
            !self.time_budget.is_zero(),
            "--time-budget is 0; give it time for some schedules, such as 1m"
        );
        let driver = self.driver();
        driver.iter().try_for_each(Driver::require_secrets)?;
        let ready = driver.as_ref().and_then(|driver| ReadyDriver::named(&driver.name));
        let locks = self
            .lock
            .map_or(vec![Lock::REENTRANT, Lock::REDLOCK, Lock::FAIR, Lock::MULTI], |lock| {
                vec![lock]
            });
        let hosts = |lock: Lock| match (self.topology, lock.default_topology()) {
            (Some(topology), _) => vec![topology],
            (_, Topology::Independent) => vec![Topology::Independent, Topology::Standalone],
            _ => vec![Topology::Standalone],
        };
        let mut setups = Vec::from_iter(
            locks.into_iter().flat_map(|lock| hosts(lock).into_iter().map(move |it| (lock, it))),
        );
        setups.sort_by_key(|setup| {
            ready
                .and_then(|it| it.supports.iter().position(|own| own == setup))
                .unwrap_or(usize::MAX)
        });
        let scenario = |&(lock, topology): &(Lock, Topology)| {
            let knobs = Knobs { lease: self.lease, fixed_lease: self.fixed_lease, ..KNOBS };
            let scenario = Scenario::from(Setup {
                knobs,
                driver: driver.clone(),
                ..Setup::new(lock, topology)
            });
            validate(&scenario, &self.backend).map(|()| scenario)
        };
        let candidates = Vec::from_iter(setups.iter().flat_map(scenario));
        if candidates.is_empty() {
            scenario(&setups[0])?;
        }
        Ok(candidates)
    }
}

const KNOBS: Knobs = Knobs { concurrency: WORKERS, workers: WORKERS, keys: 1, ..Knobs::DEFAULT };

/// Refuses a setup on which no schedule can be played.
pub fn validate(scenario: &Scenario, backend: &BackendOptions) -> Result<()> {
    ensure!(
        !scenario.topology.is_replicated(),
        "schedules run on one server or on independent ones, and not on --topology {}; use standalone \
         or independent, and leave failovers to `lockstorm run`",
        Name(scenario.topology)
    );
    ensure!(
        LEASES.contains(&scenario.knobs.lease),
        "--lease is {}; choose from {} to {}",
        typed(scenario.knobs.lease),
        typed(*LEASES.start()),
        typed(*LEASES.end())
    );
    ensure!(
        (scenario.knobs.concurrency, scenario.knobs.workers) == (WORKERS, WORKERS)
            && scenario.libraries() == 1
            && scenario.workload.is_lock(),
        "a schedule has one lock, of one driver, and {WORKERS} clients, each in a worker of its own"
    );
    ensure!(
        backend.toxiproxy.address.is_none(),
        "schedules need Lockstorm's own proxy; leave --toxiproxy out"
    );
    scenario.validate()?;
    scenario.require_fitness_for_faults()?;
    scenario.validate_drivers()
}
