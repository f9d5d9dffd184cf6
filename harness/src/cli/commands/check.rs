//! `lockstorm check`: verdicts from files alone.

use std::fs::File;
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context as _, Result, ensure};
use lockstorm_checkers::{Model, ModelCheck};

use crate::cli::CheckArguments;
use crate::comparison::run_folders;
use crate::judge::{Source, Summary, check_history};
use crate::outcome::Failure;
use crate::report::{self, Rerun};
use crate::terminal;

pub fn check(arguments: &CheckArguments) -> Result<ExitCode, Failure> {
    let summaries = match arguments.model {
        Some(model) => against_model(model, arguments).map(|summary| vec![summary]),
        None => summarise(&arguments.path),
    };
    let summaries = summaries.map_err(Failure::BadInput)?;
    if arguments.json {
        summaries.iter().try_for_each(terminal::print_json)?;
    } else {
        terminal::print(&report::results(&summaries, &summaries, &Rerun::with(Vec::new())))?;
    }
    Ok(super::exit_code(&summaries))
}

fn against_model(model: Model, arguments: &CheckArguments) -> Result<Summary> {
    let (mut check, name) = (ModelCheck::new(model), arguments.path.display().to_string());
    if let Some(initial) = &arguments.initial {
        check = check.initial(initial).context("--initial")?;
    }
    if arguments.independent {
        check = check.independent();
    }
    if let Some(limit) = arguments.time_limit {
        check = check.time_limit(limit);
    }
    if let Some(mebibytes) = arguments.memory_limit {
        check = check.memory_limit((mebibytes as usize).saturating_mul(1 << 20));
    }
    ensure!(
        !arguments.path.is_dir(),
        "{name} is a folder; --model takes one of Jepsen's files, and a run folder needs no model"
    );
    let file = File::open(&arguments.path).with_context(|| format!("cannot open {name}"))?;
    let report = check.check(file).context(name.clone())?;
    let mut summary = Summary::blank(Source::File(name), None).with_report(report);
    summary.model = Some(model);
    Ok(summary)
}

fn summarise(path: &Path) -> Result<Vec<Summary>> {
    if !path.is_dir() {
        let blank = Summary::blank(Source::File(path.display().to_string()), None);
        return Ok(vec![blank.with_report(check_history(path, None)?)]);
    }
    run_folders(path)?.iter().map(Summary::of_folder).collect()
}
