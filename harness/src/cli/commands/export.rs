//! `lockstorm export`: a history for other tools.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context as _, Result, ensure};

use crate::cli::ExportArguments;
use crate::comparison::run_folders;
use crate::outcome::Failure;
use crate::store::{RunFolder, files};
use crate::text::plain;
use crate::{export, terminal};

pub fn export(arguments: &ExportArguments) -> Result<ExitCode, Failure> {
    let jobs = jobs(arguments).map_err(Failure::BadInput)?;
    for (_, out) in &jobs {
        // A folder that the user names may be a link. One that came with the run may not.
        if arguments.out.as_ref() != Some(out) {
            files::refuse_link(out).map_err(Failure::BadInput)?;
        }
        export::refuse_links(out).map_err(Failure::BadInput)?;
    }
    for (history, out) in jobs {
        // Nothing is written for a damaged history.
        let checked = crate::judge::check_history(&history, None).map_err(Failure::BadInput)?;
        for warning in &checked.warnings {
            terminal::remark(plain(&format!("Note: {warning}")));
        }
        let unwritable = || format!("cannot write to {}; choose another --out", out.display());
        fs::create_dir_all(&out).with_context(unwritable)?;
        let keys = export::edn(&history, &out).with_context(unwritable)?;
        export::csv(&history, &out.join(export::TABLE)).with_context(unwritable)?;
        let line = format!("{}: {}, and EDN for {keys} keys", out.display(), export::TABLE);
        terminal::print(&(plain(&line) + "\n"))?;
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
    Ok(run_folders(path)?.iter().map(job).collect())
}
