//! Tries a driver against each rule of the protocol, and prints a line for each.
//!
//! Every check gets a fresh process and a key of its own, so that one failure causes no other.

mod basics;
mod dialogue;
mod leases;
mod optional;

use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use console::style;

use crate::cluster::Cluster;
use crate::report;
use crate::scenario::{LockKind, Name, Scenario};
use crate::store::RunFolder;
use crate::supervisor::log_tail;
use crate::worker::protocol::{Capability, Init, Introduction, Kind, UNSUPPORTED};
use crate::worker::{Program, Unsupported};
use dialogue::Dialogue;

/// No check outlasts it.
const LONG_LEASE: Duration = Duration::from_secs(60);

pub struct Bench<'a> {
    program: &'a Program,
    scenario: &'a Scenario,
    cluster: &'a mut Cluster,
    folder: &'a RunFolder,
    declared: Introduction,
    checks: usize,
    failures: usize,
}

/// Whether the driver passed, or `None` if it does not support the scenario's lock.
pub async fn examine(mut bench: Bench<'_>) -> Result<Option<bool>> {
    use Capability::*;
    let introduced = bench.introduce().await;
    if introduced.as_ref().is_err_and(|error| error.is::<Unsupported>()) {
        return Ok(None);
    }
    let Scenario { lock, topology, .. } = bench.scenario;
    bench.tell(&format!("answers `init` for {} on {}", Name(lock), Name(topology)), introduced)?;
    if bench.failures == 0 {
        bench.check("grants and releases a free lock", None, basics::grants).await?;
    }
    // Without those two, every other check would fail for the same reason.
    if bench.failures == 0 {
        bench.check("declares only known capabilities", None, basics::declares_known).await?;
        bench.check("refuses what it lacks as `unsupported`", None, basics::refuses).await?;
        bench.check("keeps the lock in Redis, for `lease_ms`", None, leases::stores).await?;
        bench.check("answers `busy` while another holds it", None, basics::excludes).await?;
        bench.check("serves others while one process waits", None, basics::waits).await?;
        bench.check("answers `not-owner` to a stranger's release", None, basics::disowns).await?;
        bench.check("leaves only its `permanent_keys` behind", None, leases::tidies).await?;
        if bench.scenario.lock == LockKind::Multi {
            bench.check("takes all of several `keys`", None, optional::takes_several).await?;
        }
        bench.check("lets a fixed lease end", None, leases::expires).await?;
        bench.check("lets a retired holder's lock come free", None, leases::retires).await?;
        bench.check("renews a lease", Some(Renew), leases::renews).await?;
        bench
            .check("tells no deadline later than the key's", Some(Deadline), leases::is_early)
            .await?;
        bench.check("counts reentries", Some(Reentrant), optional::reenters).await?;
        bench.check("gives rising tokens", Some(Tokens), optional::counts).await?;
        bench.check("cancels a wait", Some(Cancel), optional::cancels).await?;
        bench.check("notes `queued`, and serves in order", Some(Fair), optional::queues).await?;
        bench.check("exits at the end of its input", None, basics::exits).await?;
    }
    report::print(&match bench.failures {
        0 => "The driver keeps the protocol.\n".to_owned(),
        _ if bench.checks <= 2 => "The other checks need this to work first.\n".to_owned(),
        failures => format!("The driver failed {failures} of {} checks.\n", bench.checks),
    })?;
    Ok(Some(bench.failures == 0))
}

impl<'a> Bench<'a> {
    pub fn new(
        program: &'a Program,
        scenario: &'a Scenario,
        cluster: &'a mut Cluster,
        folder: &'a RunFolder,
    ) -> Self {
        let (declared, checks, failures) = Default::default();
        Self { program, scenario, cluster, folder, declared, checks, failures }
    }

    /// The key of the check under way.
    fn key(&self) -> String {
        format!("check{}x", self.checks)
    }

    fn init(&self, lease: Duration, renew: bool) -> Init {
        Init { lease_ms: lease.as_millis() as u64, renew, ..Init::new(self.scenario, self.cluster) }
    }

    fn launch(&self) -> Result<Dialogue> {
        Dialogue::start(self.program, &self.folder.log(&self.key()), self.declared.clone())
    }

    async fn start(&self, lease: Duration, renew: bool) -> Result<Dialogue> {
        let mut driver = self.launch()?;
        let answer = driver.init(self.init(lease, renew)).await?;
        ensure!(answer.kind == Kind::Ok, "it answered `init` with {}", answer.line);
        Ok(driver)
    }

    async fn introduce(&mut self) -> Result<()> {
        let mut driver = self.launch()?;
        let answer = driver.init(self.init(LONG_LEASE, true)).await?;
        ensure!(!answer.is_refusal(UNSUPPORTED), Unsupported);
        ensure!(answer.kind == Kind::Ok, "it answered {}", answer.line);
        self.declared = answer.introduction.clone();
        Ok(())
    }

    async fn check(
        &mut self,
        rule: &str,
        needs: Option<Capability>,
        check: impl AsyncFnOnce(&mut Self) -> Result<()>,
    ) -> Result<()> {
        if let Some(lacking) = needs.filter(|it| !self.declared.declares(*it)) {
            return report::print(&format!(
                "skip  {rule}: it does not declare `{}`\n",
                Name(lacking)
            ));
        }
        let result = check(self).await;
        self.tell(rule, result)
    }

    fn tell(&mut self, rule: &str, result: Result<()>) -> Result<()> {
        let log = self.folder.log(&self.key());
        let has_spoken = log.metadata().is_ok_and(|file| file.len() > 0);
        let result = result.map_err(|cause| match has_spoken {
            true => anyhow!(
                "{cause:#}. {}",
                log_tail(&log).replace(&log.display().to_string(), "its standard error")
            ),
            false => cause,
        });
        self.checks += 1;
        self.failures += usize::from(result.is_err());
        report::print(&match result {
            Ok(()) => format!("{}    {rule}\n", style("ok").green()),
            Err(cause) => format!("{}  {rule}: {cause:#}\n", style("FAIL").red().bold()),
        })
    }
}
