//! `lockstorm check`: verdicts from files alone.

use std::path::Path;
use std::process::ExitCode;

use anyhow::Result;

use crate::cli::CheckArguments;
use crate::outcome::Failure;
use crate::report;
use crate::store::RunFolder;
use crate::summary::{Source, Summary, check_history};

pub fn check(arguments: &CheckArguments) -> Result<ExitCode, Failure> {
    let summaries = summarise(&arguments.path).map_err(Failure::BadInput)?;
    if arguments.json {
        summaries.iter().try_for_each(report::print_json)?;
    } else {
        report::print_results(&summaries, &super::program())?;
    }
    Ok(super::exit_code(&summaries))
}

fn summarise(path: &Path) -> Result<Vec<Summary>> {
    if !path.is_dir() {
        let blank = Summary::blank(Source::File(path.display().to_string()), None);
        return Ok(vec![blank.with_report(check_history(path)?)]);
    }
    let summarise_run = |folder: &RunFolder| {
        let mut blank = Summary::blank(
            Source::Dir(folder.path().display().to_string()),
            folder.read_manifest()?,
        );
        if !folder.history().exists() {
            blank.doubts.push("the run ended before it recorded a history".to_owned());
            return Ok(blank);
        }
        Ok(blank.with_report(check_history(&folder.history())?))
    };
    RunFolder::find(path)?.iter().map(summarise_run).collect()
}
