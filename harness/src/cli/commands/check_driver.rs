//! `lockstorm check-driver`: tries a driver against the protocol, on real servers.

use std::process::ExitCode;

use anyhow::{Context as _, Result, ensure};

use crate::cli::CheckDriverArguments;
use crate::conformance::{self, Fixture};
use crate::db::Db;
use crate::net::Network;
use crate::outcome::{Failure, Outcome};
use crate::process::Supervisor;
use crate::run::{Context, Support, with_stand_in};
use crate::scenario::{Scenario, ScenarioFile};
use crate::setup::{Driver, Lock, ReadyDriver, Setup, Topology};
use crate::store::RunFolder;
use crate::terminal;

const SIMPLEST_FIRST: [Topology; 4] =
    [Topology::Standalone, Topology::Independent, Topology::Sentinel, Topology::Cluster];

pub fn check_driver(arguments: &CheckDriverArguments) -> Result<ExitCode, Failure> {
    let driver = Driver::new(&arguments.driver, &arguments.driver_option);
    let candidates = candidates(arguments, &driver).map_err(Failure::BadInput)?;
    super::within(&arguments.backend, Some(&driver), &std::env::temp_dir(), async |context| {
        for scenarios in candidates.chunk_by(|one, next| one.topology == next.topology) {
            // The first topology is the simplest, or the one that was asked for.
            if scenarios[0].topology != candidates[0].topology && lacks(scenarios, context).await? {
                continue;
            }
            let supervisor = Supervisor::default();
            let scratch = tempfile::tempdir().context("cannot create a temporary folder")?;
            let manifest = ScenarioFile::new(scenarios[0].clone(), context.backend.environment());
            let folder = manifest.create_folder(scratch.path(), None)?;
            let tried = tokio::select! {
                () = context.interrupt.cancelled() => Err(Failure::Interrupted),
                error = supervisor.failure() => Err(error.into()),
                tried = try_on(scenarios, context, &folder, &supervisor) => tried.map_err(Failure::from),
            };
            supervisor.stop().await;
            context.cleanup.remove_own().await?;
            if let Some(outcome) = tried? {
                if outcome != Outcome::Error && arguments.workload.is_lock() {
                    terminal::print(&next_step(&driver, arguments, context))?;
                }
                return Ok(outcome.exit_code());
            }
        }
        let workload = arguments.workload;
        terminal::print(&match workload.is_lock() {
            true => "FAIL  answers `init` with ok: it calls every lock and topology unsupported\n"
                .to_owned(),
            false => {
                format!("FAIL  answers `init` with ok: it declares `{workload}` on no topology\n")
            }
        })?;
        Ok(Outcome::Error.exit_code())
    })
}

fn next_step(driver: &Driver, arguments: &CheckDriverArguments, context: &Context<'_>) -> String {
    let options =
        driver.options.iter().map(|(key, value)| format!("--driver-option={key}={value}"));
    let flags = Vec::from_iter(options.chain(arguments.lock.map(|lock| format!("--lock={lock}"))));
    let words = Vec::from_iter(
        ["explore", "--driver", &driver.name].into_iter().chain(flags.iter().map(String::as_str)),
    );
    format!("To try a fault at each of the lock's commands:\n  {}\n", context.rerun.line(&words))
}

fn candidates(arguments: &CheckDriverArguments, driver: &Driver) -> Result<Vec<Scenario>> {
    driver.require_secrets()?;
    let locks = arguments.lock.map_or(Lock::KINDS.to_vec(), |lock| vec![lock]);
    let topologies = arguments.topology.map_or(SIMPLEST_FIRST.to_vec(), |topology| vec![topology]);
    let ready = ReadyDriver::named(&driver.name);
    let scenario = |lock, topology| {
        let setup = Setup { driver: Some(driver.clone()), ..Setup::new(lock, topology) };
        let scenario = Scenario { workload: arguments.workload, ..setup.into() };
        ready.map_or(Ok(()), |ready| ready.validate(&scenario))?;
        scenario.planned()
    };
    let mut setups =
        Vec::from_iter(topologies.iter().flat_map(|&it| locks.iter().map(move |&lock| (lock, it))));
    // A ready driver is tried on its own default first.
    setups.sort_by_key(|setup| {
        ready.and_then(|it| it.supports.iter().position(|own| own == setup)).unwrap_or(usize::MAX)
    });
    let candidates = Vec::from_iter(setups.iter().flat_map(|&(lock, host)| scenario(lock, host)));
    if candidates.is_empty() {
        scenario(setups[0].0, setups[0].1)?;
    }
    ensure!(
        arguments.backend.toxiproxy.address.is_none(),
        "check-driver injects no fault; leave --toxiproxy out"
    );
    Ok(candidates)
}

/// Whether the driver is known to have none of these locks, so that their servers need not start.
async fn lacks(scenarios: &[Scenario], context: &Context<'_>) -> Result<bool, Failure> {
    with_stand_in(context, &std::env::temp_dir(), async |stand_in| {
        for scenario in scenarios {
            if !matches!(stand_in.ask(scenario).await, Support::Lacks) {
                return false;
            }
        }
        true
    })
    .await
}

/// Returns `None` if the driver supports none of these locks.
async fn try_on(
    scenarios: &[Scenario],
    context: &Context<'_>,
    folder: &RunFolder,
    supervisor: &Supervisor,
) -> Result<Option<Outcome>> {
    let (network, hosts) =
        (Network::new(supervisor.clone(), 0), context.backend.hosts(supervisor).await?);
    let mut db = Db::start(&scenarios[0], Default::default(), hosts, folder, &network).await?;
    for scenario in scenarios {
        let bench = Fixture::new(context.program(0), scenario, &mut db, folder);
        if let Some(outcome) = conformance::examine(bench).await? {
            return Ok(Some(outcome));
        }
    }
    Ok(None)
}
