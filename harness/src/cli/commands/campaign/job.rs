//! Gives a campaign's run or exploration a process of its own, so that no crash stops the others.

use std::convert::Infallible;
use std::fs;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context as _, Result};
use rustix::process::{Signal, kill_process};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::ChildStdout;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use crate::backend::BackendOptions;
use crate::process::{Executable, open_log, spawn_in_group};
use crate::store::files;
use crate::terminal::Progress;
use crate::text::roughly;

/// A job gets this much extra time to pull an image or install a driver.
const SLACK: Duration = Duration::from_secs(15 * 60);
pub(super) const NO_RESULT: &str = "ended with no result";

pub(super) struct Job<'a> {
    /// `run`, `app` or `explore`.
    pub(super) verb: &'a str,
    pub(super) flags: &'a [String],
    pub(super) backend: &'a BackendOptions,
    pub(super) out: &'a Path,
    /// The name of its folder in `out`.
    pub(super) folder: &'a str,
    /// Where its standard error is kept once it has ended.
    pub(super) log: &'a Path,
    /// With the slack, this is when it counts as hung.
    pub(super) limit: Duration,
}

pub(super) struct Ended {
    /// What to say of it if it has left no result, such as "hung for 20 min".
    pub(super) how: String,
    /// The error with which it gave up, unless it died without one.
    pub(super) error: Option<String>,
}

impl Job<'_> {
    pub(super) async fn play(
        &self,
        progress: Progress,
        interrupt: &CancellationToken,
    ) -> Result<Ended> {
        // The child removes its folder if its driver turns the run down.
        let log = self.out.join(format!("{}.log", self.folder));
        let mut command = Executable::this_program().command()?;
        command.arg(self.verb).args(self.backend_flags()).args(self.flags);
        command.args(["--json", "--folder", self.folder, "--out"]).arg(self.out);
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(open_log(&log)?);
        if progress.is_shown() {
            command.env(Progress::RELAY, "1").stdout(Stdio::piped());
        }
        let (mut child, pid) = spawn_in_group(command)?;
        let (output, limit) = (child.stdout.take(), self.limit.saturating_add(SLACK));
        let how = tokio::select! {
            status = timeout(limit, child.wait()) => match status {
                Ok(status) => format!("{NO_RESULT} ({})", status?),
                Err(_) => child.kill().await.map(|()| format!("hung for {}", roughly(limit)))?,
            },
            () = interrupt.cancelled() => {
                _ = kill_process(pid, Signal::TERM);
                child.wait().await.map(|_| String::new())?
            }
            never = show(&progress, output) => match never {},
        };
        let error = last_error(&log);
        files::make_folder(self.log.parent().context("a log has no folder")?)?;
        fs::rename(&log, self.log)?;
        Ok(Ended { how, error })
    }

    /// The campaign's own flags, less those that the file's settings replace.
    fn backend_flags(&self) -> Vec<String> {
        let is_unset = |flag: &&[String]| {
            !self.flags.iter().any(|own| own.starts_with(&format!("{}=", flag[0])))
        };
        self.backend.flags().chunks(2).filter(is_unset).flatten().cloned().collect()
    }
}

fn last_error(log: &Path) -> Option<String> {
    let text = format!("\n{}", console::strip_ansi_codes(&fs::read_to_string(log).ok()?));
    Some(text.rsplit_once("\nerror: ")?.1.trim().to_owned())
}

async fn show(progress: &Progress, output: Option<ChildStdout>) -> Infallible {
    if let Some(mut lines) = output.map(|output| BufReader::new(output).lines()) {
        while let Ok(Some(line)) = lines.next_line().await {
            progress.follow(&line);
        }
    }
    std::future::pending().await
}
