//! `commands.jsonl`: what the workers sent to Redis, and the replies.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{BufRead, BufReader, BufWriter, Read, Write};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::RunFolder;

const FORMAT: &str = "lockstorm-commands";
const VERSION: u64 = 1;
/// The header is the longest, with up to 1 MiB of scripts before they are escaped.
const LONGEST_LINE: u64 = 8 << 20;

const SCRIPT_CALLS: [&str; 6] = ["EVAL", "EVAL_RO", "EVALSHA", "EVALSHA_RO", "FCALL", "FCALL_RO"];
const DELETIONS: [&str; 5] = ["DEL", "UNLINK", "GETDEL", "DELEX", "DELIFEQ"];
const READS: [&str; 8] = ["GET", "MGET", "EXISTS", "TTL", "PTTL", "HGET", "HEXISTS", "WATCH"];

#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
pub struct CommandsHeader {
    format: String,
    version: u64,
    /// The wall-clock time at which the history's clock was zero.
    pub origin: String,
    /// Whether the file has every command of the run.
    pub complete: bool,
    /// Whether a worker sent `WAIT` or `WAITAOF`. It is absent until the run has ended.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub wait: Option<bool>,
    /// Each script's text, by its SHA-1.
    pub scripts: BTreeMap<String, String>,
}

impl CommandsHeader {
    pub fn new(origin: &str) -> Self {
        let (format, origin) = (FORMAT.to_owned(), origin.to_owned());
        Self { format, version: VERSION, origin, ..Self::default() }
    }
}

/// Times are on the history's clock.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
pub struct StoredCommand {
    pub sent: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub answered: Option<u64>,
    /// It is absent for a peer that could not be identified.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub worker: Option<String>,
    pub node: String,
    /// The workload's locks and objects that it names.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub keys: Vec<String>,
    /// A script that is in the header stands here as its SHA-1.
    pub command: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reply: Option<String>,
    /// Whether the reply was an error, or its transaction did not run.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub failed: bool,
    /// Whether a fault kept the reply from the worker.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub dropped: bool,
}

impl StoredCommand {
    /// The latest time at which it can have run, if it was answered.
    pub fn time(&self) -> u64 {
        self.answered.unwrap_or(self.sent)
    }

    fn is_one_of(&self, names: &[&str]) -> bool {
        self.command.first().is_some_and(|own| names.iter().any(|it| it.eq_ignore_ascii_case(own)))
    }

    pub fn calls_a_script(&self) -> bool {
        self.is_one_of(&SCRIPT_CALLS)
    }

    /// Nobody knows what a script's reply means, so any script that ran may have.
    pub fn may_have_written(&self) -> bool {
        let is_about_a_channel =
            self.command.first().is_some_and(|it| it.to_ascii_uppercase().ends_with("SUBSCRIBE"));
        let did_nothing = matches!(self.reply.as_deref(), Some("nil" | "0"));
        !(self.failed || is_about_a_channel || self.is_one_of(&READS))
            && (self.calls_a_script() || !did_nothing)
    }

    pub fn has_deleted(&self) -> bool {
        self.is_one_of(&DELETIONS) && self.may_have_written()
    }

    /// Whether the worker never learnt what came of it.
    pub fn is_in_doubt(&self) -> bool {
        self.dropped || self.answered.is_none()
    }
}

/// Writes through a rename, so that a crash leaves the earlier file whole.
pub fn write_commands(
    path: &Path,
    header: &CommandsHeader,
    commands: impl Iterator<Item = Result<StoredCommand>>,
) -> Result<()> {
    let draft = path.with_extension("part");
    let write = || -> Result<()> {
        let mut file = BufWriter::new(File::create_new(&draft)?);
        writeln!(file, "{}", serde_json::to_string(header)?)?;
        for command in commands {
            writeln!(file, "{}", serde_json::to_string(&command?)?)?;
        }
        file.flush()?;
        Ok(fs::rename(&draft, path)?)
    };
    write()
        .inspect_err(|_| _ = fs::remove_file(&draft))
        .with_context(|| format!("cannot write {}", path.display()))
}

pub struct CommandsReader {
    pub header: CommandsHeader,
    input: BufReader<File>,
    text: Vec<u8>,
    line: u64,
}

impl CommandsReader {
    /// Returns `None` for a run that kept no commands, as those of the first release did not.
    pub fn open(folder: &RunFolder) -> Result<Option<Self>> {
        let path = folder.commands();
        if !path.is_file() {
            return Ok(None);
        }
        let (input, header) = (BufReader::new(File::open(path)?), CommandsHeader::default());
        let mut reader = Self { header, input, text: Vec::new(), line: 0 };
        let first: Value = reader.next_line()?.unwrap_or_default();
        ensure!(first["format"] == FORMAT, "its first line lacks \"format\":\"{FORMAT}\"");
        ensure!(
            first["version"] == VERSION,
            "it has version {:.20}, and this Lockstorm knows {VERSION}; upgrade Lockstorm",
            first["version"].to_string()
        );
        reader.header = serde_json::from_value(first).context("line 1")?;
        Ok(Some(reader))
    }

    pub fn next_command(&mut self) -> Result<Option<StoredCommand>> {
        self.next_line()
    }

    fn next_line<T: serde::de::DeserializeOwned>(&mut self) -> Result<Option<T>> {
        self.text.clear();
        self.line += 1;
        let length = self.input.by_ref().take(LONGEST_LINE).read_until(b'\n', &mut self.text)?;
        ensure!((length as u64) < LONGEST_LINE, "line {} is over the limit of 8 MiB", self.line);
        let parsed = (length > 0).then(|| serde_json::from_slice(&self.text)).transpose();
        parsed.ok().with_context(|| format!("line {} is not in the file's format", self.line))
    }
}

impl RunFolder {
    /// Whether the lock was seen to send `WAIT` or `WAITAOF`. It is `None` if the folder cannot say.
    pub fn sent_wait(&self) -> Option<bool> {
        CommandsReader::open(self).ok()??.header.wait
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_finished_run_says_whether_its_lock_sent_wait() {
        let scratch = tempfile::tempdir().unwrap();
        let folder = RunFolder::at(scratch.path());
        assert_eq!(folder.sent_wait(), None);
        for wait in [None, Some(false), Some(true)] {
            let header = CommandsHeader { wait, ..CommandsHeader::new("") };
            write_commands(&folder.commands(), &header, std::iter::empty()).unwrap();
            assert_eq!(folder.sent_wait(), wait);
        }
    }
}
