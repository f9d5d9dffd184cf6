//! Asks a driver which locks and topologies it lacks, with one server in place of any topology.
//!
//! A driver may connect before it answers `init`, so the server is real. A refusal is believed
//! only if the driver has sent it nothing to which the real topology might answer otherwise.

use std::cell::Cell;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, Result};
use lockstorm_protocol::driver::Introduction;

use super::Context;
use crate::db::Db;
use crate::net::Network;
use crate::outcome::Failure;
use crate::process::Supervisor;
use crate::scenario::Scenario;
use crate::setup::{Lock, SENTINELS, Setup, Topology};
use crate::store::{RunFolder, files};
use crate::worker::{Launcher, Unsupported};

/// Clients send these when they connect, whatever the topology.
const GREETINGS: [&str; 6] = ["auth", "client", "hello", "ping", "script", "select"];
const RESET: &str = "config|resetstat";
const POLL_PERIOD: Duration = Duration::from_millis(50);
/// A driver that takes longer than this many periods is left to the real run.
const MOST_LOOKS: u32 = 200;

pub enum Support {
    Lacks,
    Has(Introduction),
    /// Only the real topology can tell.
    Unknown,
    /// The driver failed. A real run will say how.
    Failed,
}

pub struct StandIn<'a> {
    context: &'a Context<'a>,
    db: Db,
    network: Arc<Network>,
    folder: RunFolder,
}

/// Runs `job` with a server whose files are in `parent` meanwhile. Returns the default if there
/// is no server to be had, since a real run then fails too, and keeps the logs.
pub async fn with_stand_in<T: Default>(
    context: &Context<'_>,
    parent: &Path,
    job: impl AsyncFnOnce(&StandIn<'_>) -> T,
) -> Result<T, Failure> {
    files::make_folder(parent).map_err(Failure::BadInput)?;
    let Ok(scratch) = tempfile::TempDir::with_prefix_in(".lockstorm-", parent) else {
        return Ok(T::default());
    };
    let supervisor = Supervisor::default();
    let asked = async {
        let folder = RunFolder::at(scratch.path()).initialise()?;
        let (network, hosts) =
            (Network::new(supervisor.clone(), 1), context.backend.hosts(&supervisor).await?);
        let setup = Setup::new(Lock::REENTRANT, Topology::Standalone);
        let db = Db::start(&setup, Default::default(), hosts, &folder, &network).await?;
        anyhow::Ok(job(&StandIn { context, db, network, folder }).await)
    };
    let result = tokio::select! {
        () = context.interrupt.cancelled() => Err(Failure::Interrupted),
        _ = supervisor.failure() => Ok(T::default()),
        answers = asked => Ok(answers.unwrap_or_default()),
    };
    supervisor.stop().await;
    context.cleanup.remove_own().await?;
    result
}

impl StandIn<'_> {
    pub async fn ask(&self, scenario: &Scenario) -> Support {
        let supervisor = Supervisor::default();
        let support = tokio::select! {
            support = self.introduce(scenario, &supervisor) => support.unwrap_or(Support::Failed),
            _ = supervisor.failure() => Support::Failed,
        };
        supervisor.stop().await;
        support
    }

    async fn introduce(&self, scenario: &Scenario, supervisor: &Supervisor) -> Result<Support> {
        let Self { context, db, network, folder } = self;
        let (mut init, layout) = (scenario.init(db, 0), scenario.layout());
        let entry_points =
            if layout.topology == Topology::Sentinel { SENTINELS } else { layout.data_nodes() };
        init.nodes = vec![init.nodes.pop().context("the server has no address")?; entry_points];
        db.nodes[0].ask::<()>("CONFIG RESETSTAT").await?;

        let looks = Cell::new(0);
        let could_tell = async || {
            let stats: String = db.nodes[0].ask("INFO commandstats errorstats").await?;
            let is_plain = has_only_greetings(&stats, looks.replace(looks.get() + 1));
            anyhow::Ok(!is_plain && layout.topology != Topology::Standalone)
        };
        let launcher = Launcher::new(0, context.program(0), init, folder, network, supervisor);
        let mut started = std::pin::pin!(launcher.start(None));
        loop {
            // A client that has found the wrong topology might try again for a long time.
            let answer = tokio::time::timeout(POLL_PERIOD, &mut started).await;
            return Ok(match answer {
                _ if could_tell().await? => Support::Unknown,
                Ok(Ok(worker)) => Support::Has(worker.introduction.clone()),
                Ok(Err(error)) if error.is::<Unsupported>() => Support::Lacks,
                Ok(Err(_)) => Support::Unknown,
                Err(_) if looks.get() > MOST_LOOKS => Support::Failed,
                Err(_) => continue,
            });
        }
    }
}

/// `own` is how often the harness itself has sent `INFO`.
fn has_only_greetings(stats: &str, own: u32) -> bool {
    stats.lines().filter(|line| line.contains(':')).all(|line| {
        let counted = line.strip_prefix("cmdstat_").and_then(|rest| rest.split_once(":calls="));
        counted.is_some_and(|(command, calls)| match command {
            RESET => true,
            "info" => calls.starts_with(&format!("{own},")),
            _ => command.split('|').next().is_some_and(|name| GREETINGS.contains(&name)),
        })
    })
}
