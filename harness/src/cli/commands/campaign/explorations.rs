//! Plays a shard's explorations, each in a process of its own.

use std::fs;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context as _, Result};
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::job::{Ended, Job};
use crate::campaign::PlannedExploration;
use crate::cli::CampaignArguments;
use crate::comparison::{ShardManifest, UNFINISHED};
use crate::outcome::Outcome;
use crate::store::{EXPLORATION, EXPLORATION_VERSION, files};
use crate::terminal::{self, Progress};
use crate::text::{Name, plain, typed};

pub(super) fn list(explorations: &[PlannedExploration], as_json: bool) -> Result<()> {
    explorations.iter().try_for_each(|PlannedExploration { entry, budget, .. }| {
        super::list_job(entry, *budget, &format!("at most, to explore {}", entry.title), as_json)
    })
}

/// Returns whether any was left out for lack of time.
pub(super) async fn play_all(
    explorations: &[PlannedExploration],
    manifest: &ShardManifest,
    arguments: &CampaignArguments,
    out: &Path,
    deadline: Option<Instant>,
    interrupt: &CancellationToken,
) -> Result<bool> {
    for (number, planned @ PlannedExploration { entry, budget, .. }) in (1..).zip(explorations) {
        let folder = out.join(&entry.folder);
        let title = format!("Exploring {}", entry.title);
        if entry.result(out, manifest)?.is_finished {
            terminal::remark(plain(&format!("{title} was finished earlier")));
        } else {
            let left = deadline.map_or(*budget, |it| it.saturating_duration_since(Instant::now()));
            if left.is_zero() {
                return Ok(true);
            }
            if folder.exists() {
                let aside = files::new_folder(&out.join(UNFINISHED), &entry.folder)?;
                fs::rename(&folder, aside)
                    .with_context(|| format!("cannot move {} aside", folder.display()))?;
            }
            let progress =
                Progress::start(&title, Duration::ZERO, number, Some(explorations.len() as u64));
            play(planned, left.min(*budget), arguments, out, progress, interrupt).await?;
        }
        if interrupt.is_cancelled() {
            break;
        }
        let result = entry.result(out, manifest)?;
        terminal::remark(plain(&format!("  {}: {}", Name(result.outcome), result.cause)));
        if arguments.json {
            terminal::print_json(&files::read_json::<Value>(
                &folder.join(EXPLORATION),
                EXPLORATION_VERSION,
            )?)?;
        }
    }
    Ok(false)
}

/// Unless it is interrupted, the exploration has a result afterwards.
async fn play(
    PlannedExploration { entry, flags, .. }: &PlannedExploration,
    budget: Duration,
    arguments: &CampaignArguments,
    out: &Path,
    progress: Progress,
    interrupt: &CancellationToken,
) -> Result<()> {
    let folder = out.join(&entry.folder);
    let job = Job {
        verb: "explore",
        flags: &[flags, &[format!("--time-budget={}", typed(budget))][..]].concat(),
        backend: &arguments.backend,
        out,
        folder: &entry.folder,
        log: &folder.join("harness.log"),
        limit: budget,
    };
    let Ended { how, error } = job.play(progress, interrupt).await?;
    if interrupt.is_cancelled() || folder.join(EXPLORATION).exists() {
        return Ok(());
    }
    let conclusion = error.unwrap_or(format!("it {how}"));
    let failure = json!({
        "version": EXPLORATION_VERSION, "outcome": Outcome::Error, "conclusion": conclusion, "complete": false, "findings": [],
    });
    files::write_json(&folder.join(EXPLORATION), &failure)
}
