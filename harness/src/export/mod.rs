//! A history in other tools' formats.

mod knossos;
mod spreadsheet;

use std::fs;
use std::path::Path;

use anyhow::Result;
pub use knossos::edn;
pub use spreadsheet::csv;

use crate::store::files;

pub const TABLE: &str = "history.csv";

/// Refuses a folder that has a link under a name which an export writes.
pub fn refuse_links(folder: &Path) -> Result<()> {
    let is_ours = |name: &str| name == TABLE || name.starts_with("key") && name.ends_with(".edn");
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries
        .filter(|entry| entry.file_name().to_str().is_some_and(is_ours))
        .try_for_each(|entry| files::refuse_link(&entry.path()))
}
