//! `lockstorm run`: flags to scenarios, each played in turn, then the results.

use std::path::PathBuf;
use std::process::ExitCode;

use super::setting::{self, Setting};
use super::trial;
use crate::cli::RunArguments;
use crate::comparison::Comparison;
use crate::outcome::Failure;
use crate::report::{self, Progress};
use crate::runs::{Refusal, Runs};
use crate::store::{Manifest, RunFolder};
use crate::summary::Summary;

pub fn run(arguments: &RunArguments) -> Result<ExitCode, Failure> {
    let (runs, remarks) = Runs::new(arguments).map_err(Failure::BadInput)?;
    remarks.iter().for_each(report::remark);
    let driver = runs.driver.clone();
    setting::within(&arguments.site, driver.as_ref(), async |setting| {
        let mut summaries = Vec::new();
        let played = play_all(arguments, runs, setting, &mut summaries).await;
        if !arguments.json && !summaries.is_empty() {
            report::print_results(&summaries, &setting.rerun)?;
        }
        if summaries.len() > 1 {
            let folders =
                Vec::from_iter(summaries.iter().map(|it| PathBuf::from(it.source.path())));
            let index = report::write_comparison(&Comparison::gather(&folders)?, &arguments.out)?;
            report::remark(format_args!("\nComparison: {}", index.display()));
        }
        played.map(|()| super::exit_code(&summaries))
    })
}

async fn play_all(
    arguments: &RunArguments,
    mut runs: Runs<'_>,
    setting: &Setting<'_>,
    summaries: &mut Vec<Summary>,
) -> Result<(), Failure> {
    let first_seed = arguments.seed.unwrap_or_else(|| rand::random_range(0..1_000_000));
    for seed in (0..arguments.test_count).map(|offset| first_seed.wrapping_add(offset)) {
        let mut played = 0;
        while let Some(setup) = runs.setup(played) {
            let manifest = Manifest::new(runs.scenario(setup, seed)?, setting.site.environment());
            let folder = match &arguments.folder {
                Some(name) => RunFolder::at(arguments.out.join(name)).furnish(&manifest),
                None => RunFolder::create(&arguments.out, &manifest),
            };
            let is_first = summaries.is_empty();
            let folder =
                folder.map_err(if is_first { Failure::BadInput } else { Failure::Environment })?;
            let fit = |scenario: &_, driver: &_| runs.fit(scenario, driver);
            let progress = Progress::start(&manifest.scenario, summaries.len() + 1, runs.count());
            let summary = match trial::run(manifest, &fit, setting, &folder, progress).await {
                Ok(summary) => summary,
                Err(refusal) => {
                    folder.discard();
                    match refusal {
                        Refusal::Unsupported => runs.strike_off(setup),
                        Refusal::Unfit(cause) => Err(cause),
                    }
                    .map_err(Failure::BadInput)?;
                    continue;
                }
            };
            summary.error.iter().for_each(report::complain);
            if arguments.json {
                report::print_json(&summary)?;
            }
            // A driver that has failed would only fail again.
            let is_last = summary.error.is_some() && runs.driver.is_some();
            summaries.push(summary);
            if is_last || setting.interrupt.is_cancelled() {
                return Ok(());
            }
            runs.settle_on(setup);
            played += 1;
        }
    }
    Ok(())
}
