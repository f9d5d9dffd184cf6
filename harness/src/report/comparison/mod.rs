//! The comparison report: `index.html`, `report.md` and `junit.xml`.

mod content;

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use content::Content;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::{Rerun, document, html, junit};
use crate::comparison::{Comparison, Run};
use crate::judge::Summary;
use crate::store::{RunFolder, files};

const UNSAFE_IN_LINKS: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'/');

/// Returns the path of its page.
pub fn write_comparison(comparison: &Comparison, out: &Path) -> Result<PathBuf> {
    let mut links = HashMap::new();
    for (index, folder) in comparison.runs.iter().filter_map(Run::folder).enumerate() {
        let page = page_within(out, folder, index + 1)
            .with_context(|| format!("cannot report on {}", folder.path().display()))?;
        links.insert(
            folder.path(),
            utf8_percent_encode(&page.to_string_lossy(), UNSAFE_IN_LINKS).to_string(),
        );
    }
    let content = Content::new(comparison, links);
    let (title, blocks) =
        (content.title(), Vec::from_iter(content.brief().into_iter().chain(content.details())));
    files::write(&out.join("report.md"), document::to_markdown(&title, &blocks))?;
    files::write(&out.join("junit.xml"), junit::render(comparison))?;
    let index = out.join("index.html");
    files::write(&index, html::page(&title, document::to_html(&blocks))).map(|()| index)
}

pub fn print_comparison(comparison: &Comparison, index: &Path) -> Result<()> {
    let brief = document::to_terminal(&Content::new(comparison, HashMap::new()).brief());
    crate::terminal::print(&format!("\n{brief}Report: {}\n", index.display()))
}

/// Returns the run's page, relative to `out`. One from elsewhere is copied in, so that the folder
/// can be handed on whole.
fn page_within(out: &Path, folder: &RunFolder, number: usize) -> Result<PathBuf> {
    let (out, own) = (out.canonicalize()?, folder.path().canonicalize()?);
    let page = match own.strip_prefix(&out) {
        Ok(within) => RunFolder::at(within).report(),
        Err(_) => {
            files::make_folder(&out.join("runs"))?;
            format!(
                "runs/{number}-{:.200}.html",
                own.file_name().unwrap_or_default().to_string_lossy()
            )
            .into()
        }
    };
    if !folder.report().exists() {
        let error =
            folder.read_summary::<crate::comparison::Digest>()?.and_then(|digest| digest.error);
        let summary = error
            .into_iter()
            .fold(Summary::of_folder(folder)?, |it, error| it.with_error(&anyhow::anyhow!(error)));
        files::write(
            &out.join(&page),
            html::run_report(&summary, folder, &Rerun::with(Vec::new()))?,
        )?;
    } else if !own.starts_with(&out) {
        fs::copy(folder.report(), out.join(&page))?;
    }
    Ok(page)
}
