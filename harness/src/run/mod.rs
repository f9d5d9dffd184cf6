//! Plays runs: from their options, to servers and workers, to a judged folder for each.

mod app;
mod changes;
mod context;
mod director;
mod drafts;
mod options;
mod overload;
mod refusals;
mod rehearsal;
mod selection;
mod single;
mod stand_in;
mod warm_up;

use std::ops::ControlFlow;

pub use changes::Changes;
pub use context::{Caller, Context, within};
pub use options::{OutputOptions, RunOptions};
pub use refusals::play_one;
pub use selection::{Refusal, Runs, scenarios};
pub use single::{conclude, header, progress};
pub use stand_in::{Support, with_stand_in};

use crate::judge::Summary;
use crate::outcome::Failure;
use crate::scenario::ScenarioFile;

/// Plays each of the `runs` under each seed, and hands every summary to `finished`.
pub async fn play_all(
    options: &RunOptions,
    mut runs: Runs<'_>,
    context: &Context<'_>,
    mut finished: impl FnMut(Summary) -> Result<ControlFlow<()>, Failure>,
) -> Result<(), Failure> {
    let first_seed = options.seed.unwrap_or_else(|| rand::random_range(0..1_000_000));
    runs.ask_the_driver(context).await?;
    let mut number = 1;
    for seed in (0..options.test_count).map(|offset| first_seed.wrapping_add(offset)) {
        let mut played = 0;
        while let Some(candidate) = runs.candidate(played) {
            let file =
                ScenarioFile::new(runs.scenario(candidate, seed)?, context.backend.environment())
                    .warned(&runs.remarks);
            let folder = file
                .create_folder(&options.output.out, options.output.folder.as_deref())
                .map_err(if number == 1 { Failure::BadInput } else { Failure::Environment })?;
            let fit = |scenario: &_, driver: &_| runs.fit(scenario, driver);
            let progress = progress(&file.scenario, number, runs.count());
            let summary =
                match play_one(file, &fit, context, &folder, progress, options.trace).await {
                    Ok(summary) => summary,
                    Err(refusal) => {
                        folder.discard();
                        match refusal {
                            Refusal::Unsupported => runs.rule_out(candidate),
                            Refusal::Unfit(cause) => Err(cause),
                        }
                        .map_err(Failure::BadInput)?;
                        continue;
                    }
                };
            // A driver or an app that has failed would only fail again.
            let is_last =
                summary.error.is_some() && (!runs.drivers().is_empty() || options.app.is_some());
            if finished(summary)?.is_break() || is_last || context.interrupt.is_cancelled() {
                return Ok(());
            }
            runs.settle_on(candidate);
            (played, number) = (played + 1, number + 1);
        }
    }
    Ok(())
}
