//! `lockstorm run`: plays the runs that the flags ask for, and prints the results.

use std::ops::ControlFlow;
use std::path::PathBuf;
use std::process::ExitCode;

use crate::comparison::Comparison;
use crate::outcome::Failure;
use crate::run::{RunOptions, Runs, play_all};
use crate::{report, terminal};

pub fn run(options: &RunOptions) -> Result<ExitCode, Failure> {
    let (runs, remarks) = Runs::new(options).map_err(Failure::BadInput)?;
    remarks.iter().for_each(terminal::remark);
    let driver = runs.driver.clone();
    super::within(&options.backend, driver.as_ref(), &options.out, async |context| {
        let mut summaries = Vec::new();
        let played = play_all(options, runs, context, |summary| {
            summary.error.iter().for_each(terminal::complain);
            if options.json {
                terminal::print_json(&summary)?;
            }
            summaries.push(summary);
            Ok(ControlFlow::Continue(()))
        })
        .await;
        if !options.json && !summaries.is_empty() {
            terminal::print(&report::results(&summaries, &summaries, &context.rerun))?;
        }
        if summaries.len() > 1 {
            let folders =
                Vec::from_iter(summaries.iter().map(|it| PathBuf::from(it.source.path())));
            let index = report::write_comparison(&Comparison::gather(&folders)?, &options.out)?;
            terminal::remark(format_args!("\nComparison: {}", index.display()));
        }
        played.map(|()| super::exit_code(&summaries))
    })
}
