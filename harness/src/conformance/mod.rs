//! Tries a driver against each rule of the protocol, and prints a line for each.
//!
//! Every check gets a fresh process and a key of its own, so that one failure causes no other.

mod basics;
mod driver_process;
mod findings;
mod leases;
mod optional;
mod rivals;
mod shares;

use std::time::Duration;

use anyhow::{Error, Result, ensure};
use console::style;
use driver_process::DriverProcess;
use findings::Finding;
use lockstorm_protocol::EventType;
use lockstorm_protocol::driver::{Capability, Init, Introduction, UNSUPPORTED};

use crate::db::Db;
use crate::outcome::Outcome;
use crate::process::log_tail;
use crate::scenario::Scenario;
use crate::setup::Lock;
use crate::store::RunFolder;
use crate::terminal;
use crate::text::{Name, count};
use crate::worker::{Program, Unsupported};

/// No check takes as long as this lease.
const LONG_LEASE: Duration = Duration::from_secs(60);

pub struct Fixture<'a> {
    program: &'a Program,
    scenario: &'a Scenario,
    db: &'a mut Db,
    folder: &'a RunFolder,
    declared: Introduction,
    checks: usize,
    /// The rules that the driver broke.
    failures: usize,
    /// The checks in which the lock itself went wrong.
    bugs: usize,
}

/// Returns `None` if the driver does not support the scenario's lock.
pub async fn examine(mut fixture: Fixture<'_>) -> Result<Option<Outcome>> {
    use Capability::*;
    let introduced = fixture.introduce().await;
    if introduced.as_ref().is_err_and(|error| error.is::<Unsupported>()) {
        return Ok(None);
    }
    let (subject, topology) = (fixture.scenario.subject(), Name(fixture.scenario.topology));
    fixture.report(&format!("answers `init` for {subject} on {topology}"), introduced)?;
    let workload = fixture.scenario.workload;
    if fixture.failures == 0 {
        fixture.check("grants and releases a free lock", None, basics::grants).await?;
    }
    // Without those two, every other check would fail for the same reason.
    let works = fixture.failures + fixture.bugs == 0;
    if works {
        fixture.check("declares only known capabilities", None, basics::declares_known).await?;
        fixture.check("refuses what it lacks as `unsupported`", None, basics::refuses).await?;
        if workload.has_lock_keys() {
            fixture.check("keeps the lock in Redis, for `lease_ms`", None, leases::stores).await?;
        }
        fixture.check("answers `busy` while another holds it", None, basics::excludes).await?;
        fixture.check("serves others while one process waits", None, basics::waits).await?;
        fixture
            .check("answers `not-owner` to a stranger's release", None, basics::refuses_a_stranger)
            .await?;
        if workload.has_lock_keys() {
            fixture
                .check("leaves only its `permanent_keys` behind", None, leases::leaves_nothing)
                .await?;
        } else {
            fixture.check("counts permits", None, shares::counts_permits).await?;
        }
        if workload.exclusive_share().is_some_and(|share| share.mode.is_some()) {
            fixture
                .check("lets readers share, but no writer", None, shares::admits_readers)
                .await?;
            fixture.check("downgrades a writer", Some(Downgrade), shares::downgrades).await?;
        }
        if fixture.scenario.lock == Lock::MULTI {
            fixture.check("takes all of several `keys`", None, optional::takes_several).await?;
        }
        if workload.survives_dead_clients() {
            fixture.check("lets a fixed lease end", None, leases::expires).await?;
            fixture.check("lets a retired holder's lock come free", None, leases::retires).await?;
        }
        fixture.check("renews a lease", Some(Renew), leases::renews).await?;
        fixture
            .check(
                "tells no deadline later than the key's",
                Some(Deadline),
                leases::deadline_is_early,
            )
            .await?;
        fixture.check("counts reentries", Some(Reentrant), optional::reenters).await?;
        fixture.check("gives rising tokens", Some(Tokens), optional::counts).await?;
        fixture.check("cancels a wait", Some(Cancel), optional::cancels).await?;
        fixture.check("extends a lease", Some(Extend), leases::extends).await?;
        fixture.check("releases again", Some(ReleaseAgain), optional::releases_again).await?;
        fixture
            .check("keeps a stale handle", Some(ReleaseStale), optional::keeps_a_stale_handle)
            .await?;
        fixture.check("notes `queued`, and serves in order", Some(Fair), optional::queues).await?;
        fixture.check("exits at the end of its input", None, basics::exits).await?;
    }
    let Fixture { checks, failures, bugs, .. } = fixture;
    let mut closing = String::new();
    if bugs > 0 {
        closing +=
            &format!("The lock has a bug, which shows in {}.\n", count(bugs as u64, "check"));
    }
    closing += &match failures {
        _ if !works => "The other checks need this to work first.\n".to_owned(),
        0 => "The driver keeps the protocol.\n".to_owned(),
        _ => format!("The driver failed {failures} of {checks} checks.\n"),
    };
    terminal::print(&closing)?;
    // What a driver that breaks the rules says of its lock cannot be trusted.
    Ok(Some(match (failures, bugs) {
        (0, 0) => Outcome::Kept,
        (0, _) => Outcome::Broken,
        _ => Outcome::Error,
    }))
}

impl<'a> Fixture<'a> {
    pub fn new(
        program: &'a Program,
        scenario: &'a Scenario,
        db: &'a mut Db,
        folder: &'a RunFolder,
    ) -> Self {
        let (declared, checks, failures, bugs) = Default::default();
        Self { program, scenario, db, folder, declared, checks, failures, bugs }
    }

    /// The key of the check under way.
    fn key(&self) -> String {
        format!("check{}x", self.checks)
    }

    fn init(&self, lease: Duration, renew: bool) -> Init {
        let mut init = self.scenario.init(self.db, 0);
        (init.lease_ms, init.renew) = (lease.as_millis() as u64, renew);
        init
    }

    fn launch(&self) -> Result<DriverProcess> {
        let log = self.folder.log(&self.key());
        let mut driver = DriverProcess::start(self.program, &log, self.declared.clone())?;
        driver.share = self.scenario.workload.exclusive_share().unwrap_or_default();
        Ok(driver)
    }

    async fn start(&self, lease: Duration, renew: bool) -> Result<DriverProcess> {
        let mut driver = self.launch()?;
        let answer = driver.init(self.init(lease, renew)).await?;
        ensure!(answer.kind == EventType::Ok, "it answered `init` with {}", answer.line);
        Ok(driver)
    }

    async fn introduce(&mut self) -> Result<()> {
        let mut driver = self.launch()?;
        let answer = driver.init(self.init(LONG_LEASE, true)).await?;
        ensure!(!answer.is_refusal(UNSUPPORTED), Unsupported);
        ensure!(answer.kind == EventType::Ok, "it answered {}", answer.line);
        ensure!(answer.introduction.serves(&self.scenario.workload.to_string()), Unsupported);
        self.declared = answer.introduction.clone();
        self.program.adapt_to(&self.declared);
        Ok(())
    }

    async fn check(
        &mut self,
        rule: &str,
        needs: Option<Capability>,
        check: impl AsyncFnOnce(&mut Self) -> Result<()>,
    ) -> Result<()> {
        if let Some(lacking) = needs.filter(|it| !self.declared.declares(*it)) {
            return terminal::print(&format!(
                "skip  {rule}: it does not declare `{}`\n",
                lacking.as_str()
            ));
        }
        let result = check(self).await;
        self.report(rule, result)
    }

    fn report(&mut self, rule: &str, result: Result<()>) -> Result<()> {
        let log = self.folder.log(&self.key());
        let has_logged = log.metadata().is_ok_and(|file| file.len() > 0);
        let with_log = |cause: &Error| match has_logged {
            true => format!(
                "{cause:#}. {}",
                log_tail(&log).replace(&log.display().to_string(), "its standard error")
            ),
            false => format!("{cause:#}"),
        };
        self.checks += 1;
        terminal::print(&match result.as_ref().map_err(|cause| (cause, cause.downcast_ref())) {
            Ok(()) => format!("{}    {rule}\n", style("ok").green()),
            Err((_, Some(Finding::Skip(reason)))) => format!("skip  {rule}: {reason}\n"),
            Err((cause, Some(Finding::LockBug(_)))) => {
                self.bugs += 1;
                format!("{}   {rule}: {}\n", style("BUG").red().bold(), with_log(cause))
            }
            Err((cause, None)) => {
                self.failures += 1;
                format!("{}  {rule}: {}\n", style("FAIL").red().bold(), with_log(cause))
            }
        })
    }
}
