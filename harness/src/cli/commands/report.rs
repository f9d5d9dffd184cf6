//! `lockstorm report`: one comparison of the runs in some folders.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context as _, Result};

use crate::cli::ReportArguments;
use crate::comparison::Comparison;
use crate::outcome::Failure;
use crate::report;
use crate::store::files;

pub fn report(arguments: &ReportArguments) -> Result<ExitCode, Failure> {
    let baseline = baseline(arguments.baseline.as_deref())?;
    let comparison = Comparison::gather(&arguments.folders).map_err(Failure::BadInput)?;
    let out = match (&arguments.out, &arguments.folders[..]) {
        (Some(out), _) | (None, [out]) => files::make_folder(out).map(|()| out.clone()),
        (None, _) => files::new_folder(Path::new("results"), "report"),
    };
    publish(comparison, baseline.as_ref(), &out.map_err(Failure::BadInput)?, true)
}

pub(super) fn baseline(folder: Option<&Path>) -> Result<Option<Comparison>, Failure> {
    let gather = |folder| Comparison::gather(&[PathBuf::from(folder)]).context("--baseline");
    folder.map(gather).transpose().map_err(Failure::BadInput)
}

pub(super) fn publish(
    mut comparison: Comparison,
    baseline: Option<&Comparison>,
    out: &Path,
    prints: bool,
) -> Result<ExitCode, Failure> {
    if let Some(baseline) = baseline {
        comparison.set_against(baseline);
    }
    let index = report::write_comparison(&comparison, out)?;
    if prints {
        report::print_comparison(&comparison, &index)?;
    }
    Ok(comparison.outcome().exit_code())
}
