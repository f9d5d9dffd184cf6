//! One EDN file for each key.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufReader, Write};
use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::store::files;

/// There can be more keys than open files, so lines wait in memory, up to this much in all.
const BUFFERED_BYTES: usize = 8 << 20;

struct Output {
    path: PathBuf,
    pending: String,
    is_new: bool,
}

/// Returns the number of files.
pub fn edn(history: &Path, folder: &Path) -> Result<usize> {
    let (mut outputs, mut buffered) = (HashMap::<String, Output>::new(), 0);
    let mut written = Ok(());
    lockstorm_checkers::export_edn(BufReader::new(File::open(history)?), |key, line| {
        let number = outputs.len() + 1;
        let output = outputs.entry(key.to_owned());
        output.or_insert_with(|| Output::new(folder, key, number)).pending += line;
        buffered += line.len();
        if buffered > BUFFERED_BYTES && written.is_ok() {
            (written, buffered) = (outputs.values_mut().try_for_each(Output::flush), 0);
        }
    })?;
    written.and_then(|()| outputs.values_mut().try_for_each(Output::flush))?;
    Ok(outputs.len())
}

impl Output {
    /// A key that is no safe file name gets a number, and is named in a comment.
    fn new(folder: &Path, key: &str, number: usize) -> Self {
        let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || "-_".contains(c);
        let (name, pending) = match key.len() <= 64 && key.chars().all(is_plain) {
            true => (format!("key-{key}.edn"), String::new()),
            false => (format!("key.{number}.edn"), format!("; key {key:?}\n")),
        };
        Self { path: folder.join(name), pending, is_new: true }
    }

    fn flush(&mut self) -> io::Result<()> {
        let mut file = match std::mem::take(&mut self.is_new) {
            true => files::replace(&self.path)?,
            false => File::options().append(true).open(&self.path)?,
        };
        file.write_all(std::mem::take(&mut self.pending).as_bytes())
    }
}
