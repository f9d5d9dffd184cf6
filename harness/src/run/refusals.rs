//! Input that is sound in itself, but that this folder or this server cannot serve.

use std::fs;

use anyhow::{Result, bail};

use super::single::{self, Fit};
use super::{Context, Refusal};
use crate::judge::Summary;
use crate::process::Clock;
use crate::scenario::{Scenario, ScenarioFile};
use crate::store::RunFolder;
use crate::terminal::Progress;

/// Plays one run, unless its driver, its folder or its server turns it down.
pub async fn play_one(
    asked: ScenarioFile,
    fit: Fit<'_>,
    context: &Context<'_>,
    folder: &RunFolder,
    progress: Progress,
    traces: bool,
) -> Result<Summary, Refusal> {
    let scenario = asked.scenario.clone();
    if scenario.has_effect(|it| it.moves_a_server_clock || it.moves_a_client_clock) {
        Clock::can_load_from(folder.path()).map_err(Refusal::Unfit)?;
    }
    let summary = single::play_one(asked, fit, context, folder, progress, traces).await?;
    if summary.error.is_some() && !folder.history().exists() {
        let server = context.backend.environment().server;
        took_the_settings(&scenario, folder, &server).map_err(Refusal::Unfit)?;
    }
    Ok(summary)
}

/// Which values exist depends on the server's make and version, so the server has the last word.
/// It logs the line that it refuses, in quotes.
fn took_the_settings(scenario: &Scenario, folder: &RunFolder, server: &str) -> Result<()> {
    let (layout, production) = (scenario.layout(), &scenario.production);
    let logs = (0..layout.nodes()).flat_map(|it| fs::read(folder.log(&layout.node_name(it))));
    let logs = String::from_iter(logs.map(|log| String::from_utf8_lossy(&log).into_owned()));
    let refused = logs.lines().find_map(|line| line.split_once(">>> '")?.1.split('\'').next());
    let Some(refused) = refused else { return Ok(()) };
    for (flag, file) in
        [("--redis-conf", &production.redis_conf), ("--sentinel-conf", &production.sentinel_conf)]
    {
        let Some(file) = file else { continue };
        let is_named = |name: &String| refused.split(' ').take(2).any(|word| word == name);
        if let Some((name, value)) = file.applied.iter().find(|(name, _)| is_named(name)) {
            bail!(
                "{flag} {}: {server} refuses `{name} {value}`; give the server that production \
                 runs with --redis-bin or --image, or change that line",
                file.file
            );
        }
    }
    Ok(())
}
