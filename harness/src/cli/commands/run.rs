//! `lockstorm run` and `lockstorm app`: they play the runs that are asked for, and print the results.

use std::ops::ControlFlow;
use std::process::ExitCode;

use super::out::Out;
use crate::cli::AppArguments;
use crate::outcome::Failure;
use crate::run::{RunOptions, Runs, play_all};
use crate::{config, report, terminal};

pub(super) const AN_APPS_OWN: &str = "Only the app's Redis is Lockstorm's. Its other connections, \
    such as its database, are its own: no fault touches them, and the app really writes to them.";

pub fn app(AppArguments { file, flags }: &AppArguments) -> Result<ExitCode, Failure> {
    let options = config::app::options(file, flags).map_err(Failure::BadInput)?;
    terminal::remark(terminal::wrap(AN_APPS_OWN).trim_end());
    run(&options)
}

pub fn run(options: &RunOptions) -> Result<ExitCode, Failure> {
    let (runs, remarks) = Runs::new(options).map_err(Failure::BadInput)?;
    remarks.iter().for_each(terminal::remark);
    if options.dry_run {
        let scenarios = runs.scenarios(options.seed.unwrap_or(0)).map_err(Failure::BadInput)?;
        super::dry_run::print(&scenarios, options.output.json)?;
        return Ok(ExitCode::SUCCESS);
    }
    // A campaign's run leaves the folder's comparison to the campaign.
    let will_compare = runs.count().unwrap_or(options.test_count) > 1;
    let out = options
        .output
        .folder
        .is_none()
        .then(|| Out::claim(&options.output.out, will_compare))
        .transpose()?;
    let drivers = runs.drivers().to_vec();
    super::within(&options.backend, &drivers, &options.output.out, async |context| {
        let mut summaries = Vec::new();
        let played = play_all(options, runs, context, |summary| {
            summary.error.iter().for_each(terminal::complain);
            if options.output.json {
                terminal::print_json(&summary)?;
            }
            summaries.push(summary);
            Ok(ControlFlow::Continue(()))
        })
        .await;
        if !options.output.json && !summaries.is_empty() {
            terminal::print(&report::results(&summaries, &summaries, &context.rerun))?;
        }
        let has_ended = played.is_ok() && !context.interrupt.is_cancelled();
        out.iter().try_for_each(|out| out.compare(&summaries, summaries.len() > 1, has_ended))?;
        played.map(|()| super::exit_code(&summaries))
    })
}
