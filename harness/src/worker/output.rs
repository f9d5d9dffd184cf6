//! Reads what a driver prints, within limits.

use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use lockstorm_protocol::EventType;
use lockstorm_protocol::driver::{LONGEST_LINE, Message};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::process::ChildStdout;

use crate::process::log_tail;
use crate::secrets;

const MOST_BLANK_LINES: usize = 100;
const QUOTED_CHARACTERS: usize = 200;
const LOG_WINDOW: Duration = Duration::from_millis(250);
/// A driver may log this much within one window.
const MOST_LOG_BYTES: u64 = 4 << 20;

pub struct Output {
    reader: BufReader<ChildStdout>,
    line: Vec<u8>,
}

impl Output {
    pub fn new(stdout: ChildStdout) -> Self {
        Self { reader: BufReader::new(stdout), line: Vec::new() }
    }

    /// Returns `None` at the end of the output.
    pub async fn next(&mut self) -> Result<Option<Message>> {
        for _ in 0..MOST_BLANK_LINES {
            self.line.clear();
            let mut limited = (&mut self.reader).take(LONGEST_LINE as u64 + 1);
            if limited.read_until(b'\n', &mut self.line).await? == 0 {
                return Ok(None);
            }
            ensure!(self.line.len() <= LONGEST_LINE, "a line may have 1 MiB");
            let text =
                self.line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&self.line).trim_ascii();
            if !text.is_empty() {
                ensure!(
                    text.starts_with(b"{"),
                    "it is no JSON object; a driver's own output belongs on standard error"
                );
                let message = secrets::read_message(text)?;
                ensure!(
                    message.kind != EventType::Invoke,
                    "its `type` must be ok, fail, info or note"
                );
                return Ok(Some(message));
            }
        }
        Err(anyhow!("it floods the harness with blank lines"))
    }

    /// The start of the latest line, safe to print.
    pub fn quote(&self) -> String {
        let line = secrets::hide(&String::from_utf8_lossy(self.line.trim_ascii_end()));
        let start: String = line.chars().take(QUOTED_CHARACTERS).collect();
        let rest = if start.len() < line.len() { "..." } else { "" };
        format!("`{}{rest}`", start.replace(char::is_control, "\u{fffd}"))
    }
}

/// Fails once a driver writes to its standard error so fast that it would fill the disk.
pub async fn watch_log(name: String, log: PathBuf) -> Result<()> {
    let size = || fs::metadata(&log).map_or(0, |file| file.len());
    loop {
        let before = size();
        tokio::time::sleep(LOG_WINDOW).await;
        ensure!(
            size().saturating_sub(before) <= MOST_LOG_BYTES,
            "{name} floods its standard error, with over 16 MiB a second. {}",
            log_tail(&log)
        );
    }
}
