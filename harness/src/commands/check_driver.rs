//! `lockstorm check-driver`: tries a driver against the protocol, on real servers.

use std::process::ExitCode;

use anyhow::{Context, Result, ensure};

use super::setting::{self, Setting};
use crate::cli::CheckDriverArguments;
use crate::cluster::Cluster;
use crate::conformance::{self, Bench};
use crate::network::Network;
use crate::outcome::{Failure, Outcome};
use crate::report;
use crate::scenario::{Driver, LockKind, Scenario, Topology};
use crate::store::{Manifest, RunFolder};
use crate::supervisor::Supervisor;
use crate::worker::Ready;

const SIMPLEST_FIRST: [Topology; 4] =
    [Topology::Standalone, Topology::Independent, Topology::Sentinel, Topology::Cluster];

pub fn check_driver(arguments: &CheckDriverArguments) -> Result<ExitCode, Failure> {
    let driver = Driver::new(&arguments.driver, &arguments.driver_option);
    let candidates = candidates(arguments, &driver).map_err(Failure::BadInput)?;
    setting::within(&arguments.site, Some(&driver), async |setting| {
        for scenarios in candidates.chunk_by(|one, next| one.topology == next.topology) {
            let supervisor = Supervisor::default();
            let home = tempfile::tempdir().context("cannot create a temporary folder")?;
            let manifest = Manifest::new(scenarios[0].clone(), setting.site.environment());
            let folder = RunFolder::create(home.path(), &manifest)?;
            let tried = tokio::select! {
                () = setting.interrupt.cancelled() => Err(Failure::Interrupted),
                error = supervisor.failure() => Err(error.into()),
                tried = try_on(scenarios, setting, &folder, &supervisor) => tried.map_err(Failure::from),
            };
            supervisor.stop().await;
            setting.outside.remove_own().await?;
            if let Some(passed) = tried? {
                return Ok(if passed { Outcome::Kept } else { Outcome::Error }.exit_code());
            }
        }
        report::print(
            "FAIL  answers `init` with ok: it calls every lock and topology unsupported\n",
        )?;
        Ok(Outcome::Error.exit_code())
    })
}

fn candidates(arguments: &CheckDriverArguments, driver: &Driver) -> Result<Vec<Scenario>> {
    let locks = arguments.lock.map_or(LockKind::LIBRARY.to_vec(), |lock| vec![lock]);
    let topologies = arguments.topology.map_or(SIMPLEST_FIRST.to_vec(), |topology| vec![topology]);
    let ready = Ready::named(&driver.name);
    let scenario = |lock, topology| {
        let scenario = Scenario { driver: Some(driver.clone()), ..Scenario::plain(lock, topology) };
        ready.map_or(Ok(()), |ready| ready.vet(&scenario))?;
        scenario.planned()
    };
    let mut setups =
        Vec::from_iter(topologies.iter().flat_map(|&it| locks.iter().map(move |&lock| (lock, it))));
    // A ready driver is tried on its own default first.
    setups.sort_by_key(|setup| {
        ready.and_then(|it| it.setups.iter().position(|own| own == setup)).unwrap_or(usize::MAX)
    });
    let candidates = Vec::from_iter(setups.iter().flat_map(|&(lock, host)| scenario(lock, host)));
    if candidates.is_empty() {
        scenario(setups[0].0, setups[0].1)?;
    }
    ensure!(
        arguments.site.toxiproxy.address.is_none(),
        "check-driver injects no fault; leave --toxiproxy out"
    );
    Ok(candidates)
}

/// Whether the driver passed, or `None` if it supports none of these locks.
async fn try_on(
    scenarios: &[Scenario],
    setting: &Setting<'_>,
    folder: &RunFolder,
    supervisor: &Supervisor,
) -> Result<Option<bool>> {
    let (network, hosts) =
        (Network::new(supervisor.clone(), 0), setting.site.hosts(supervisor).await?);
    let mut cluster = Cluster::start(&scenarios[0], hosts, folder, &network).await?;
    for scenario in scenarios {
        let bench = Bench::new(&setting.program, scenario, &mut cluster, folder);
        if let Some(passed) = conformance::examine(bench).await? {
            return Ok(Some(passed));
        }
    }
    Ok(None)
}
