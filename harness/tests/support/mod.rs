//! Runs the harness as a user would, in a scratch folder.
#![allow(dead_code, clippy::unwrap_used)]

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use serde_json::Value;
use tempfile::TempDir;

pub struct Scratch(TempDir);

pub struct Finished {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Scratch {
    /// Its name has a space, as users' folders do.
    pub fn new() -> Self {
        Self(TempDir::with_prefix("lockstorm test").unwrap())
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    pub fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_lockstorm"));
        command.current_dir(self.path()).args(arguments.split_whitespace());
        command.env_remove("CARGO_PKG_NAME").env_remove("CLICOLOR_FORCE");
        command
    }

    pub fn run(&self, arguments: &str) -> Finished {
        self.command(arguments).output().unwrap().into()
    }

    pub fn run_folders(&self) -> Vec<PathBuf> {
        let entries = fs::read_dir(self.path().join("results")).into_iter().flatten();
        entries.map(|entry| entry.unwrap().path()).collect()
    }

    /// The events of the run that `summary` describes.
    pub fn history(&self, summary: &Value) -> Vec<Value> {
        json_lines(
            &fs::read_to_string(
                self.path().join(summary["dir"].as_str().unwrap()).join("history.jsonl"),
            )
            .unwrap(),
        )
        .split_off(1)
    }
}

impl From<Output> for Finished {
    fn from(output: Output) -> Self {
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self {
            code: output.status.code().unwrap_or(-1),
            stdout: text(output.stdout),
            stderr: text(output.stderr),
        }
    }
}

impl Finished {
    #[track_caller]
    pub fn expect_code(self, code: i32) -> Self {
        assert_eq!(self.code, code, "{}\n{}", self.stdout, self.stderr);
        self
    }

    pub fn summaries(&self) -> Vec<Value> {
        json_lines(&self.stdout)
    }
}

pub fn json_lines(text: &str) -> Vec<Value> {
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

pub fn verdicts(summary: &Value) -> [&str; 3] {
    ["exclusion", "fencing", "token-order"]
        .map(|property| summary["properties"][property]["verdict"].as_str().unwrap())
}
