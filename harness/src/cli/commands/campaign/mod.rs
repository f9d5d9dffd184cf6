//! `lockstorm campaign`: plays a shard's runs in turn, and then compares them.

mod child;
mod explorations;
mod folder;
mod job;
mod rerun;

use std::collections::HashSet;
use std::path::Path;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{Context as _, Result};
use lockstorm_checkers::Property;
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::report::{Print, baseline, publish};
use crate::backend::binary;
use crate::campaign::{self, Campaign, Planned};
use crate::cli::CampaignArguments;
use crate::comparison::{Comparison, Digest, ListedRun, ShardManifest};
use crate::outcome::{Failure, Outcome};
use crate::store::RunFolder;
use crate::terminal;
use crate::terminal::Progress;
use crate::text::{Name, count, plain, roughly};

pub fn campaign(arguments: &CampaignArguments) -> Result<ExitCode, Failure> {
    let shard = arguments.shard;
    let read = || {
        let campaign = Campaign::read(&arguments.file)?;
        campaign::plan(&campaign, arguments.seed, shard.count).map(|plan| (campaign, plan))
    };
    let (mut campaign, (mut runs, omissions)) =
        read().with_context(|| arguments.file.display().to_string()).map_err(Failure::BadInput)?;
    omissions.iter().for_each(|cause| terminal::remark(plain(&format!("Left out: {cause}"))));
    let entries = runs.iter().map(|run| run.entry.clone()).collect();
    let mut manifest = ShardManifest::new(
        &campaign.name,
        shard.number,
        shard.count,
        campaign.allow_inconclusive,
        entries,
    );
    runs.retain(|run| run.entry.shard == shard.number);
    let mut explorations = std::mem::take(&mut campaign.explorations);
    for (index, exploration) in explorations.iter_mut().enumerate() {
        exploration.entry.shard = index % shard.count + 1;
        manifest.explorations.push(exploration.entry.clone());
    }
    explorations.retain(|it| it.entry.shard == shard.number);
    let budget = arguments.time_budget.or(campaign.time_budget);
    let baseline = baseline(arguments.baseline.as_deref())?;
    if arguments.dry_run {
        explorations::list(&explorations, arguments.json)?;
        list(&runs, arguments.json)?;
        let forecast = forecast(&runs, budget);
        if arguments.json {
            terminal::remark(forecast)
        } else {
            terminal::print(&(forecast + "\n"))?
        }
        return Ok(ExitCode::SUCCESS);
    }

    super::block_on(async {
        manifest.server = find_servers(&runs, arguments).await?;
        let (out, _claim) =
            folder::claim(arguments.out.as_deref(), arguments.baseline.as_deref(), &manifest)
                .map_err(Failure::BadInput)?;
        manifest.in_progress = true;
        manifest.write(&out).map_err(Failure::BadInput)?;
        terminal::remark(format_args!("{} They go to {}", forecast(&runs, budget), out.display()));
        if runs.iter().any(|run| run.scenario.app.is_some()) {
            terminal::remark(terminal::wrap(super::run::AN_APPS_OWN).trim_end());
        }
        let interrupt = super::catch_signals()?;
        let deadline = budget.and_then(|budget| Instant::now().checked_add(budget));
        let explored =
            explorations::play_all(&explorations, &manifest, arguments, &out, deadline, &interrupt);
        manifest.out_of_time = explored.await?;
        if !interrupt.is_cancelled() {
            manifest.out_of_time |= play_all(&runs, arguments, &out, deadline, &interrupt).await?;
        }
        let baseline = baseline.as_ref();
        let reruns = rerun::Reruns {
            runs: &runs,
            manifest: &manifest,
            baseline,
            arguments,
            out: &out,
            deadline,
        };
        reruns.play(&interrupt).await?;
        if interrupt.is_cancelled() {
            terminal::remark("The same command resumes the campaign.");
            return Err(Failure::Interrupted);
        }
        manifest.in_progress = false;
        manifest.write(&out)?;
        let (own, gate) = (Comparison::of_shard(&out, &manifest)?, &arguments.gate);
        let print = if arguments.json { Print::Remarks } else { Print::Text };
        let code = publish(own, baseline, gate, &out, print)?;
        // The last shard to end must not leave only its own verdict in a shared folder.
        if ShardManifest::all_in(&out)?.len() > 1 {
            publish(folder::all_runs(&out)?, baseline, gate, &out, Print::Nothing)?;
        }
        Ok(code)
    })
}

fn list(runs: &[Planned], as_json: bool) -> Result<()> {
    runs.iter().try_for_each(|Planned { entry, estimate, .. }| {
        let controls = entry.must_break.iter().map(|property| format!("; {property} must break"));
        let spare = if entry.spare { "; only if it has not yet" } else { "" };
        let words = format!("{}{}{spare}", title(entry), String::from_iter(controls));
        list_job(entry, *estimate, &words, as_json)
    })
}

/// Prints one line of a dry run.
fn list_job(
    entry: &impl serde::Serialize,
    estimate: Duration,
    words: &str,
    as_json: bool,
) -> Result<()> {
    if !as_json {
        return terminal::print(&(plain(&format!("{:>7}  {words}", roughly(estimate))) + "\n"));
    }
    let mut line = serde_json::to_value(entry)?;
    line["estimate_s"] = estimate.as_secs().into();
    terminal::print_json(&line)
}

fn title(ListedRun { variant, fault, seed, .. }: &ListedRun) -> String {
    format!("{variant} under {fault}, seed {seed}")
}

fn forecast(runs: &[Planned], budget: Option<Duration>) -> String {
    let sure = || runs.iter().filter(|run| !run.entry.spare);
    let time: Duration = sure().map(|run| run.estimate).sum();
    let excess = budget.filter(|budget| *budget < time);
    let excess = excess.map(|budget| format!(", which is over the budget of {}", roughly(budget)));
    let spares = match runs.len() - sure().count() {
        0 => String::new(),
        count => format!(" Controls may need up to {count} more."),
    };
    format!(
        "{}, in about {}{}.{spares}",
        count(sure().count() as u64, "run"),
        roughly(time),
        excess.unwrap_or_default()
    )
}

/// A missing server would fail every one of its runs. Returns the one for runs that name none,
/// without its patch number, in which the machines of one campaign may differ.
async fn find_servers(runs: &[Planned], arguments: &CampaignArguments) -> Result<String, Failure> {
    let flags = runs.iter().flat_map(|run| &run.flags);
    let named = flags.filter_map(|flag| flag.strip_prefix("--redis-bin=")).map(Path::new);
    for path in HashSet::<&Path>::from_iter(named) {
        binary::find(Some(path)).await?;
    }
    let usual = binary::find(arguments.backend.redis_bin.path.as_deref()).await?;
    let release = usual.and_then(|usual| Some(usual.version.rsplit_once('.')?.0.to_owned()));
    Ok(arguments.backend.image.clone().or(release).unwrap_or_default())
}

/// How long the runs after this one should take.
fn time_after(run: &Planned, runs: &[Planned], deadline: Option<Instant>) -> Duration {
    let later = runs.iter().rev().take_while(|other| !std::ptr::eq(*other, run));
    let time: Duration = later.filter(|it| !it.entry.spare).map(|it| it.estimate).sum();
    let end = Instant::now() + run.estimate;
    deadline.map_or(time, |deadline| time.min(deadline.saturating_duration_since(end)))
}

/// Returns whether any run was left out for lack of time.
async fn play_all(
    runs: &[Planned],
    arguments: &CampaignArguments,
    out: &Path,
    deadline: Option<Instant>,
    interrupt: &CancellationToken,
) -> Result<bool, Failure> {
    let mut met = HashSet::<(&str, &str, Property)>::new();
    let (mut out_of_time, total) = (false, runs.iter().filter(|run| !run.entry.spare).count());
    let (mut number, mut warned) = (0, HashSet::new());
    for run @ Planned { entry, estimate, .. } in runs {
        let control =
            |property: &Property| (entry.variant.as_str(), entry.fault.as_str(), *property);
        if entry.spare && entry.must_break.iter().all(|property| met.contains(&control(property))) {
            continue;
        }
        number += 1;
        let folder = RunFolder::at(out.join(&entry.folder));
        if folder::recover(&folder, &arguments.backend)? {
            terminal::remark(plain(&format!(
                "[{number}/{}] {} was finished earlier",
                total.max(number),
                title(entry)
            )));
        } else if deadline.is_some_and(|deadline| Instant::now() + *estimate > deadline) {
            out_of_time = true;
            continue;
        } else {
            let progress =
                Progress::start(&title(entry), *estimate, number, Some(total.max(number) as u64));
            let progress = progress.followed_by(time_after(run, runs, deadline));
            child::play(run, &arguments.backend, out, progress, interrupt).await?;
        }
        let Some(digest) = Digest::if_finished(&folder)? else { break };
        let message = format!("  {} {}", Name(digest.outcome), digest.cause());
        let violated = digest.properties.keys().filter(|&&property| digest.violates(property));
        let violated = Vec::from_iter(violated.map(Property::to_string)).join(", ");
        let caught = Vec::from_iter(entry.must_break.iter().filter(|&&it| digest.violates(it)));
        let label = match digest.outcome {
            _ if violated.is_empty() => "",
            Outcome::Kept if !caught.is_empty() => "; caught, as a control must be: ",
            Outcome::Kept => "; violated, as allowed: ",
            _ => "; violated: ",
        };
        terminal::remark(plain(message.trim_end()) + label + &violated);
        for warning in digest.warnings.iter().filter(|it| warned.insert(String::clone(it))) {
            terminal::remark(plain(&format!("  Warning: {warning}")));
        }
        met.extend(caught.into_iter().map(control));
        if arguments.json {
            folder.read_summary::<Value>()?.iter().try_for_each(terminal::print_json)?;
        }
        if interrupt.is_cancelled() {
            break;
        }
    }
    Ok(out_of_time)
}
