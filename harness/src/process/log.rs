//! The file that takes a child's output.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::os::fd::OwnedFd;
use std::path::Path;

use anyhow::{Context, Result};

use super::filtered_log;
use crate::secrets;

const LOG_TAIL_BYTES: u64 = 4096;
const LOG_TAIL_LINES: usize = 10;

/// Appends, so that a restarted child keeps the log of its earlier life.
pub fn open_log(log: &Path) -> Result<File> {
    let opened = File::options().create(true).append(true).open(log);
    opened.with_context(|| format!("cannot write {}", log.display()))
}

/// A driver that has been given a secret may well print it.
pub fn open_driver_log(log: &Path) -> Result<OwnedFd> {
    let file = open_log(log)?;
    if !secrets::are_known() {
        return Ok(file.into());
    }
    filtered_log::start(log, file).with_context(|| format!("cannot write {}", log.display()))
}

/// Returns up to `most` bytes from the start of a log.
pub fn log_start(log: &Path, most: u64) -> Result<String> {
    filtered_log::catch_up(log);
    let mut bytes = Vec::new();
    File::open(log)?.take(most).read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

pub fn log_tail(log: &Path) -> String {
    filtered_log::catch_up(log);
    let mut bytes = Vec::new();
    let read = File::open(log).and_then(|mut file| {
        file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(LOG_TAIL_BYTES)))?;
        file.read_to_end(&mut bytes)
    });
    let text = String::from_utf8_lossy(&bytes).replace(|c: char| c.is_control() && c != '\n', " ");
    let lines: Vec<&str> = text.lines().collect();
    match read {
        Err(error) => format!("Its log, {}, cannot be read: {error}", log.display()),
        Ok(0) => format!("Its log, {}, is empty.", log.display()),
        Ok(_) => {
            let tail = lines[lines.len().saturating_sub(LOG_TAIL_LINES)..].join("\n    ");
            format!("The end of {}:\n    {tail}", log.display())
        }
    }
}
