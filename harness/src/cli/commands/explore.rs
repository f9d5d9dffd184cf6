//! `lockstorm explore`, and `replay` of one of its findings.

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context as _, Result, ensure};
use tempfile::TempDir;

use crate::cli::ReplayArguments;
use crate::explore::{self, Exploration, ExploreOptions, ScheduleFile, Task};
use crate::outcome::Failure;
use crate::run::Context;
use crate::scenario::Scenario;
use crate::store::files;
use crate::terminal;
use crate::text::Name;

pub fn explore(options: &ExploreOptions) -> Result<ExitCode, Failure> {
    let candidates = options.candidates().map_err(Failure::BadInput)?;
    files::refuse_long_path(&options.output.out).map_err(Failure::BadInput)?;
    super::within(
        &options.backend,
        options.driver().as_ref(),
        &options.output.out,
        async |context| {
            let exploration = search(
                context,
                &candidates,
                Task::Explore,
                options.time_budget,
                &options.output.out,
            )
            .await?;
            let home = home(
                &options.output.out,
                options.output.folder.as_deref(),
                "explore",
                &exploration,
            )?;
            let published = explore::publish(
                &exploration,
                &home,
                context.backend.environment(),
                &context.rerun,
            )?;
            match options.output.json {
                true => terminal::print_json(&published.json())?,
                false => terminal::print(&published.text())?,
            }
            Ok(exploration.outcome().exit_code())
        },
    )
}

pub(super) fn replay(
    arguments: &ReplayArguments,
    scenario: Scenario,
    stored: &ScheduleFile,
) -> Result<ExitCode, Failure> {
    let validate = || {
        explore::validate(&scenario, &arguments.backend)?;
        stored.validate(&scenario)?;
        files::refuse_long_path(&arguments.out)
    };
    validate().map_err(Failure::BadInput)?;
    let (driver, candidates) = (scenario.driver.clone(), [scenario]);
    super::within(&arguments.backend, driver.as_ref(), &arguments.out, async |context| {
        let task =
            Task::Replay { schedule: &stored.schedule, times: arguments.test_count as usize };
        let exploration = search(context, &candidates, task, Duration::MAX, &arguments.out).await?;
        let home = home(&arguments.out, None, "replay", &exploration)?;
        let published =
            explore::publish(&exploration, &home, context.backend.environment(), &context.rerun)?;
        let (reproduced, plays) = published.reproduced(stored);
        let tally = format!("{}: reproduced {reproduced} of {plays}", stored.subject());
        if arguments.json {
            let mut json = published.json();
            json["reproduced"] = reproduced.into();
            terminal::print_json(&json)?;
            terminal::remark(tally);
        } else {
            terminal::print(&format!("{}\n{tally}\n", published.text()))?;
        }
        Ok(exploration.outcome().exit_code())
    })
}

async fn search(
    context: &Context<'_>,
    candidates: &[Scenario],
    task: Task<'_>,
    budget: Duration,
    out: &Path,
) -> Result<Exploration, Failure> {
    files::make_folder(out).map_err(Failure::BadInput)?;
    let scratch = TempDir::with_prefix_in(files::SCRATCH, out);
    let scratch =
        scratch.with_context(|| format!("cannot write in {}; choose another --out", out.display()));
    let scratch = scratch.map_err(Failure::BadInput)?;
    explore::search(context, candidates, task, budget, scratch.path()).await
}

fn home(out: &Path, name: Option<&Path>, verb: &str, exploration: &Exploration) -> Result<PathBuf> {
    let scenario = &exploration.subject.scenario;
    let Some(home) = name.map(|name| out.join(name)) else {
        return files::new_folder(
            out,
            &format!("{verb}-{}-{}", scenario.lock, Name(scenario.topology)),
        );
    };
    ensure!(!home.exists(), "{} is there already; choose another --out", home.display());
    files::make_folder(&home).map(|()| home)
}
