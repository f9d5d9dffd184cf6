//! `lockstorm replay`: the same steps again. Timing is not replayed, so it counts how often the
//! failure comes back.

use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context as _, Result, anyhow, ensure};

use super::out::Out;
use crate::cli::{DriverArguments, ReplayArguments};
use crate::config::app::AppFile;
use crate::explore::ScheduleFile;
use crate::judge::Summary;
use crate::outcome::Failure;
use crate::report::{self};
use crate::run::{Context, Refusal};
use crate::scenario::{Scenario, ScenarioFile, Symptom};
use crate::setup::{ReadyDriver, import};
use crate::store::RunFolder;
use crate::terminal;
use crate::terminal::Progress;
use crate::text::{Name, plain};

pub fn replay(arguments: &ReplayArguments) -> Result<ExitCode, Failure> {
    if let Some(stored) =
        ScheduleFile::of(&folder_of(&arguments.path)).map_err(Failure::BadInput)?
    {
        let scenario = scenario_of_a_finding(arguments).map_err(Failure::BadInput)?;
        return super::explore::replay(arguments, scenario, &stored);
    }
    let load = || {
        let (mut scenario, original) = load(&arguments.path)?;
        scenario.reproduces = scenario.reproduces.or(original.and_then(|it| it.symptom()));
        read_the_app_again(&mut scenario)?;
        let scenario = arguments.changes.apply(&scenario).context("cannot play this scenario")?;
        playable(scenario, &arguments.driver)
    };
    let scenario = load().map_err(Failure::BadInput)?;
    let out = Out::claim(&arguments.out, false)?;
    super::within(&arguments.backend, scenario.drivers(), &arguments.out, async |context| {
        let mut summaries = Vec::new();
        while (summaries.len() as u64) < arguments.test_count && !context.interrupt.is_cancelled() {
            let progress =
                crate::run::progress(&scenario, summaries.len() + 1, Some(arguments.test_count));
            let summary = play(&scenario, context, &arguments.out, progress).await?;
            summary.error.iter().for_each(terminal::complain);
            if arguments.json {
                terminal::print_json(&summary)?;
            }
            summaries.push(summary);
        }
        let tally = tally(scenario.reproduces, &summaries);
        if arguments.json {
            terminal::remark(tally);
        } else {
            let shows_it = |summary: &Summary| {
                scenario.reproduces.and_then(|it| summary.showing(it)).is_some()
            };
            let example =
                summaries.iter().rev().max_by_key(|summary| (summary.outcome, shows_it(summary)));
            terminal::print(&report::results(&summaries, example, &context.rerun))?;
            terminal::print(&format!("\n{tally}\n"))?;
        }
        out.compare(&summaries, false, !context.interrupt.is_cancelled())?;
        Ok(super::exit_code(&summaries))
    })
}

/// A scenario has only the path of an app's file.
fn read_the_app_again(scenario: &mut Scenario) -> Result<()> {
    let Some(stored) = &scenario.app else { return Ok(()) };
    let path = plain(&stored.file.display().to_string());
    ensure!(
        stored.file.is_file(),
        "the run's app was in {path}, which is gone; put it back, or correct `file` in scenario.json"
    );
    terminal::remark(format_args!("The scenario's app is {path}. {}", super::run::AN_APPS_OWN));
    let (AppFile { app, lease, .. }, earlier) =
        (AppFile::read(&stored.file)?, scenario.setup.clone());
    (scenario.app, scenario.knobs.lease) = (Some(app), lease);
    scenario.adapt_steps(&earlier);
    Ok(())
}

fn folder_of(path: &Path) -> RunFolder {
    RunFolder::at(if path.is_file() { path.parent().unwrap_or(path) } else { path })
}

fn scenario_of_a_finding(arguments: &ReplayArguments) -> Result<Scenario> {
    let folder = folder_of(&arguments.path);
    folder.refuse_links()?;
    let stored = ScenarioFile::read(&folder.scenario())?.scenario;
    let changed = arguments.changes.apply_to_a_schedule(&stored);
    changed.and_then(|it| with_drivers(it, &arguments.driver)).context("cannot play this schedule")
}

fn tally(symptom: Option<Symptom>, summaries: &[Summary]) -> String {
    let finished = || summaries.iter().filter(|summary| !summary.interrupted);
    let total = finished().count();
    match symptom {
        Some(symptom @ Symptom { property, kind }) => {
            let count = finished().filter(|summary| summary.showing(symptom).is_some()).count();
            format!("{property} ({kind}): reproduced {count} of {total}")
        }
        None => {
            let count =
                finished().filter(|it| it.error.is_none() && it.symptom().is_some()).count();
            format!("There is no violation on record to reproduce; {count} of {total} showed one")
        }
    }
}

/// The scenario, and what its history shows if it has one.
pub(super) fn load(path: &Path) -> Result<(Scenario, Option<Summary>)> {
    let is_file = path.is_file();
    let folder = folder_of(path);
    ensure!(
        !folder.schedule().exists(),
        "{} is an exploration's finding, which is one fault already; use `lockstorm replay`",
        path.display()
    );
    let is_whole_run = !is_file || path.ends_with("scenario.json");
    if is_whole_run {
        folder.refuse_links()?;
    }
    let manifest = match is_file {
        true => ScenarioFile::read(path)?,
        false => ScenarioFile::of(&folder)?.with_context(|| {
            format!("{} has no scenario.json; give the folder of one run", path.display())
        })?,
    };
    let has_history = folder.history().exists() && is_whole_run;
    Ok((manifest.scenario, has_history.then(|| Summary::of_folder(&folder)).transpose()?))
}

/// Validates a stored scenario, since its file may have been edited or come from anyone.
pub(super) fn playable(scenario: Scenario, given: &DriverArguments) -> Result<Scenario> {
    with_drivers(scenario, given).and_then(Scenario::scripted).context("cannot play this scenario")
}

/// The user is told of each command that will be run.
fn with_drivers(mut scenario: Scenario, given: &DriverArguments) -> Result<Scenario> {
    scenario.amend_drivers(&given.commands, &given.options)?;
    import::validate(&scenario.production)?;
    scenario.validate_drivers()?;
    for driver in scenario.drivers().filter(|it| ReadyDriver::named(&it.name).is_none()) {
        terminal::remark(format_args!("The scenario's driver is the command {:?}", driver.name));
    }
    Ok(scenario)
}

pub(super) async fn play(
    scenario: &Scenario,
    context: &Context<'_>,
    out: &Path,
    progress: Progress,
) -> Result<Summary, Failure> {
    let manifest = ScenarioFile::new(scenario.clone(), context.backend.environment());
    let folder = manifest.create_folder(out, None).map_err(Failure::BadInput)?;
    let fit = |asked: &Scenario, driver: &_| {
        let (fitted, remarks) = asked.fitted_to(driver, false).map_err(Refusal::Unfit)?;
        Ok((Scenario { steps: asked.steps.clone(), ..fitted }, remarks))
    };
    crate::run::play_one(manifest, &fit, context, &folder, progress, false).await.map_err(
        |refusal| {
            folder.discard();
            Failure::BadInput(match refusal {
                Refusal::Unsupported => anyhow!(
                    "the driver has no {} lock on {}",
                    Name(scenario.lock),
                    Name(scenario.topology)
                ),
                Refusal::Unfit(cause) => cause,
            })
        },
    )
}
