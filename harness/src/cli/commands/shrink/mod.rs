//! `lockstorm shrink`: tries smaller and smaller scenarios, and keeps the least that still fails.

mod folder;

use std::path::Path;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{Context as _, Result, anyhow, ensure};
use folder::ShrinkFolder;

use super::replay;
use crate::cli::ShrinkArguments;
use crate::judge::Summary;
use crate::outcome::{Failure, Outcome};
use crate::run::Context;
use crate::scenario::{Scenario, ScenarioFile, Symptom};
use crate::shrinking::{ViolationSite, candidates};
use crate::store::{RunFolder, files};
use crate::terminal;
use crate::terminal::Progress;
use crate::text::{count, roughly};

/// A candidate must fail this often in a row to be shrunk further.
const TRIES: u32 = 2;
/// The result must then fail this often in a row, to be worth committing.
const TRIES_AT_LAST: u32 = 5;

/// A scenario, and the latest run in which it failed.
struct Reproduction {
    scenario: Scenario,
    run: Summary,
    failures: u32,
}

enum Attempt {
    Failed(Box<Summary>),
    Passed,
    OutOfTime,
}

struct Search<'a> {
    context: &'a Context<'a>,
    scratch: &'a Path,
    symptom: Symptom,
    original: &'a Summary,
    deadline: Option<Instant>,
    runs: usize,
    ran_out: bool,
}

pub fn shrink(arguments: &ShrinkArguments) -> Result<ExitCode, Failure> {
    let prepare = || {
        let path = arguments.path.display();
        let (scenario, original) = replay::load(&arguments.path)?;
        ensure!(
            scenario.app.is_none(),
            "{path} is an app's run, whose clients and keys are its own; use `lockstorm replay`"
        );
        let original = original.with_context(|| {
            format!("{path} has no history; replay it, and shrink a run that fails")
        })?;
        let symptom =
            scenario.reproduces.filter(|it| original.showing(*it).is_some()).or(original.symptom());
        let symptom = symptom
            .with_context(|| format!("{path} shows no violation, so there is nothing to shrink"))?;
        let out = arguments.out.clone().unwrap_or(Path::new(original.source.path()).join("shrunk"));
        if arguments.out.is_none() {
            files::refuse_link(&out)?;
        }
        let scenario = replay::playable(
            Scenario { reproduces: Some(symptom), ..scenario },
            &arguments.driver,
        )?;
        let out = ShrinkFolder::claim(out, &scenario)?;
        Ok((scenario, original, symptom, out))
    };
    let (scenario, original, symptom, folder) = prepare().map_err(Failure::BadInput)?;
    let (out, scratch) = (&folder.path, folder.scratch());
    super::within(&arguments.backend, scenario.drivers(), out, async |context| {
        let deadline = Instant::now().checked_add(arguments.time_budget);
        let mut search = Search {
            context,
            scratch: &scratch,
            symptom,
            original: &original,
            deadline,
            runs: 0,
            ran_out: false,
        };
        let best = search.shrink(&scenario).await?;
        let cut_short = if search.ran_out {
            " The time ran out; a longer --time-budget may get further."
        } else {
            ""
        };
        let Some(Reproduction { scenario: least, run, failures }) = best else {
            terminal::print(&format!(
                "No smaller scenario failed in the same way, in {}.{cut_short}\n",
                count(search.runs as u64, "run")
            ))?;
            // Its steps are then the least that are known to fail.
            ScenarioFile::new(scenario.clone(), context.backend.environment())
                .write(&RunFolder::at(out))?;
            return Ok(Outcome::Inconclusive.exit_code());
        };
        keep(&run, &folder, context)?;
        let Symptom { property, kind } = symptom;
        terminal::print(&format!(
            "From {}\nto {}.\nIt showed {property} ({kind}) in {failures} of {failures} runs.{cut_short}\nCommit {}, and give its folder to `lockstorm replay`.\n",
            describe(&scenario),
            describe(&least),
            out.join("scenario.json").display()
        ))?;
        Ok(ExitCode::SUCCESS)
    })
}

fn describe(scenario: &Scenario) -> String {
    let faults = scenario.faults().count() as u64;
    format!(
        "{}{}, {} and {} in {}",
        count(faults, "fault"),
        if faults > 0 { format!(" ({})", scenario.nemesis_list()) } else { String::new() },
        count(scenario.knobs.concurrency as u64, "client"),
        count(scenario.knobs.keys as u64, "key"),
        roughly(scenario.planned_time())
    )
}

fn keep(run: &Summary, out: &ShrinkFolder, context: &Context<'_>) -> Result<()> {
    let folder = out.take_over(Path::new(run.source.path()))?;
    crate::run::conclude(Summary::of_folder(&folder)?, &folder, &context.rerun)
        .error
        .map_or(Ok(()), |error| Err(anyhow!(error)))
}

impl Search<'_> {
    /// If the smallest scenario turns out to fail only now and then, the one before it is used.
    async fn shrink(&mut self, scenario: &Scenario) -> Result<Option<Reproduction>, Failure> {
        let (mut reproductions, mut rejected): (Vec<Reproduction>, Vec<Scenario>) =
            Default::default();
        loop {
            let (current, run) = reproductions
                .last()
                .map_or((scenario, self.original), |it| (&it.scenario, &it.run));
            let mut untried = candidates(current, &self.site(run))
                .into_iter()
                .filter(|it| !rejected.contains(it));
            let reserve = reproductions.last().map_or(Duration::ZERO, |it| {
                it.scenario.estimated_time() * (TRIES_AT_LAST - TRIES)
            });
            let next = untried.find(|it| self.has_time(it.estimated_time() * TRIES + reserve));
            let (candidate, latest, failures, wanted) = match next {
                Some(candidate) => (candidate, None, 0, TRIES),
                None => match reproductions.pop() {
                    Some(Reproduction { scenario, run, failures }) => {
                        (scenario, Some(run), failures, TRIES_AT_LAST)
                    }
                    None => return Ok(None),
                },
            };
            match self.confirm(&candidate, latest, failures, wanted).await? {
                Some(found) if wanted == TRIES_AT_LAST => return Ok(Some(found)),
                Some(found) => reproductions.push(found),
                None => rejected.push(candidate),
            }
        }
    }

    /// `None` as soon as it passes once, or if there is no time to see it fail twice.
    async fn confirm(
        &mut self,
        scenario: &Scenario,
        mut latest: Option<Summary>,
        mut failures: u32,
        wanted: u32,
    ) -> Result<Option<Reproduction>, Failure> {
        while failures < wanted {
            match self.attempt(scenario).await? {
                Attempt::Failed(run) => (latest, failures) = (Some(*run), failures + 1),
                Attempt::Passed => return Ok(None),
                Attempt::OutOfTime => break,
            }
        }
        Ok(latest.filter(|_| failures >= TRIES).map(|run| Reproduction {
            scenario: scenario.clone(),
            run,
            failures,
        }))
    }

    async fn attempt(&mut self, scenario: &Scenario) -> Result<Attempt, Failure> {
        if !self.has_time(scenario.estimated_time()) {
            return Ok(Attempt::OutOfTime);
        }
        self.runs += 1;
        let progress =
            Progress::start(&describe(scenario), scenario.planned_time(), self.runs, None);
        let run = replay::play(scenario, self.context, self.scratch, progress).await?;
        if run.interrupted {
            return Ok(Attempt::OutOfTime);
        }
        // A scenario that proves nothing would not let a correct lock pass.
        let is_alike = run.showing(self.symptom).is_some()
            && (run.doubts.is_empty() || !self.original.doubts.is_empty())
            && (run.outcome == Outcome::Broken || self.original.outcome != Outcome::Broken);
        terminal::remark(match &run.error {
            Some(error) => format!("  error: {error}"),
            None => format!(
                "  {}",
                if is_alike { "fails in the same way" } else { "does not fail in that way" }
            ),
        });
        Ok(if is_alike { Attempt::Failed(Box::new(run)) } else { Attempt::Passed })
    }

    /// After Ctrl-C, what has been found is still written.
    fn has_time(&mut self, needed: Duration) -> bool {
        let has_time = self.deadline.is_none_or(|deadline| Instant::now() + needed <= deadline);
        self.ran_out |= !has_time;
        has_time && !self.context.interrupt.is_cancelled()
    }

    fn site(&self, run: &Summary) -> ViolationSite {
        let violation = run.showing(self.symptom);
        let time = violation.and_then(|violation| violation.time).unwrap_or(u64::MAX);
        ViolationSite {
            key: violation.map(|violation| violation.key.clone()).unwrap_or_default(),
            faults_before: run.timeline.faults.iter().filter(|span| span.start <= time).count(),
        }
    }
}
