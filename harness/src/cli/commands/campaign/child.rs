//! Plays one of a campaign's runs, and writes its summary if it did not get that far itself.

use std::path::Path;

use anyhow::{Result, anyhow};
use tokio_util::sync::CancellationToken;

use super::job::{Ended, Job, NO_RESULT};
use crate::backend::BackendOptions;
use crate::campaign::Planned;
use crate::comparison::Digest;
use crate::judge::{Source, Summary};
use crate::outcome::{Failure, Outcome};
use crate::process::log_tail;
use crate::report::Rerun;
use crate::scenario::ScenarioFile;
use crate::store::{Environment, RunFolder};
use crate::terminal::Progress;

const IMPORTS: [&str; 2] = ["--redis-conf ", "--sentinel-conf "];

/// Whether a signal that was not meant for the campaign ended this run's process.
pub(super) fn was_killed(run: &Digest) -> bool {
    let is_a_kill = |error: &String| {
        error.starts_with(&format!("the run {NO_RESULT}"))
            || *error == Failure::Interrupted.to_string()
    };
    run.outcome == Outcome::Error && run.error.as_ref().is_some_and(is_a_kill)
}

/// Unless it is interrupted or its input is bad, the run has a summary afterwards.
pub(super) async fn play(
    run: &Planned,
    backend: &BackendOptions,
    out: &Path,
    progress: Progress,
    interrupt: &CancellationToken,
) -> Result<(), Failure> {
    let (folder, cause) = attempt(run, backend, out, progress, interrupt).await?;
    // An imported file that the server refuses is bad input, as it is for a single run.
    let is_an_import = |cause: &String| IMPORTS.iter().any(|flag| cause.starts_with(flag));
    let Some(cause) = cause.filter(is_an_import) else { return Ok(()) };
    folder.discard();
    Err(Failure::BadInput(anyhow!(cause)))
}

/// Returns the run's folder, and the error with which it gave up.
async fn attempt(
    run: &Planned,
    backend: &BackendOptions,
    out: &Path,
    progress: Progress,
    interrupt: &CancellationToken,
) -> Result<(RunFolder, Option<String>)> {
    let folder = RunFolder::at(out.join(&run.entry.folder));
    let job = Job {
        verb: if run.scenario.app.is_some() { "app" } else { "run" },
        flags: &run.flags,
        backend,
        out,
        folder: &run.entry.folder,
        log: &folder.log("harness"),
        limit: (run.estimate + run.scenario.slack()) * 10,
    };
    let Ended { how, error: cause } = job.play(progress, interrupt).await?;
    let digest = folder.read_summary::<serde_json::Value>()?;
    if interrupt.is_cancelled() || digest.is_some_and(|summary| summary["interrupted"] != true) {
        return Ok((folder, None));
    }

    if !folder.exists() {
        ScenarioFile::new(run.scenario.clone().planned()?, Environment::new("", ""))
            .write(&folder)?;
    }
    // A kill can leave a history that cannot even be read.
    let mut summary = Summary::of_folder(&folder).or_else(|_| {
        let source = Source::Dir(folder.path().display().to_string());
        anyhow::Ok(Summary::blank(source, ScenarioFile::of(&folder)?))
    })?;
    if summary.outcome != Outcome::Broken {
        let error = cause.clone().map_or_else(
            || anyhow!("the run {how}. {}", log_tail(&folder.log("harness"))),
            |cause| anyhow!(cause),
        );
        summary = summary.with_error(&error);
    }
    crate::run::conclude(summary, &folder, &Rerun::with(backend.flags()));
    Ok((folder, cause))
}
