//! `lockstorm export`: a history for other tools.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context as _, Result, ensure};

use crate::cli::ExportArguments;
use crate::outcome::Failure;
use crate::store::RunFolder;
use crate::{export, terminal};

pub fn export(arguments: &ExportArguments) -> Result<ExitCode, Failure> {
    for (history, out) in jobs(arguments).map_err(Failure::BadInput)? {
        // Nothing is written for a damaged history.
        let checked = crate::judge::check_history(&history, None).map_err(Failure::BadInput)?;
        checked.warnings.iter().for_each(|warning| terminal::remark(format!("Note: {warning}")));
        let unwritable = || format!("cannot write to {}; choose another --out", out.display());
        fs::create_dir_all(&out).with_context(unwritable)?;
        let keys = export::edn(&history, &out).with_context(unwritable)?;
        export::csv(&history, &out.join("history.csv")).with_context(unwritable)?;
        terminal::print(&format!("{}: history.csv, and EDN for {keys} keys\n", out.display()))?;
    }
    Ok(ExitCode::SUCCESS)
}

/// Each history, with the folder for its files.
fn jobs(ExportArguments { path, out }: &ExportArguments) -> Result<Vec<(PathBuf, PathBuf)>> {
    if !path.is_dir() {
        let is_stream = path.exists() && !path.is_file();
        ensure!(!is_stream, "{} can be read only once; save it to a file first", path.display());
        return Ok(vec![(path.clone(), out.clone().unwrap_or(path.with_extension("export")))]);
    }
    let job = |run: &RunFolder| {
        let within = run.path().strip_prefix(path).unwrap_or(Path::new(""));
        (run.history(), out.as_ref().map_or(run.path().join("export"), |out| out.join(within)))
    };
    Ok(RunFolder::find(path)?.iter().map(job).collect())
}
