//! The layout of a run folder.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use lockstorm_checkers::Latencies;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::files;

const SUMMARY: &str = "summary.json";
/// The file that marks an exploration's folder, and has its result.
pub const EXPLORATION: &str = "exploration.json";
pub const EXPLORATION_VERSION: u64 = 1;
pub const SUMMARY_VERSION: u64 = 1;

/// What a run ran on.
#[derive(Clone, Deserialize, Serialize)]
pub struct Environment {
    pub backend: String,
    pub server: String,
    /// The image, as the user named it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub image: Option<String>,
    /// Toxiproxy's version, if the clients' links ran through it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub toxiproxy: Option<String>,
    pub lockstorm: String,
    pub profile: String,
}

impl Environment {
    pub const PROFILE: &str = env!("LOCKSTORM_PROFILE");

    pub fn new(backend: &str, server: &str) -> Self {
        let lockstorm = env!("CARGO_PKG_VERSION").to_owned();
        Self {
            backend: backend.to_owned(),
            server: server.to_owned(),
            image: None,
            toxiproxy: None,
            lockstorm,
            profile: Self::PROFILE.to_owned(),
        }
    }
}

#[derive(Clone)]
pub struct RunFolder(PathBuf);

impl RunFolder {
    pub fn at(path: impl Into<PathBuf>) -> Self {
        Self(path.into())
    }

    pub fn initialise(self) -> Result<Self> {
        files::make_folder(&self.0.join("logs")).map(|()| self)
    }

    pub fn exists(&self) -> bool {
        self.scenario().exists() || self.history().exists()
    }

    /// A folder may come from anyone, and a link in it could put any of this machine's files into
    /// a page or an export.
    pub fn refuse_links(&self) -> Result<()> {
        let read = [self.scenario(), self.history(), self.0.join(SUMMARY)];
        read.iter().try_for_each(|path| files::refuse_unless_file(path))
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn history(&self) -> PathBuf {
        self.0.join("history.jsonl")
    }

    pub fn commands(&self) -> PathBuf {
        self.0.join("commands.jsonl")
    }

    /// Only an app's run has one.
    pub fn holds(&self) -> PathBuf {
        self.0.join("holds.jsonl")
    }

    /// An app keeps its own files here.
    pub fn app_home(&self) -> PathBuf {
        self.0.join("app")
    }

    pub fn report(&self) -> PathBuf {
        self.0.join("report.html")
    }

    pub fn log(&self, name: &str) -> PathBuf {
        self.0.join("logs").join(format!("{name}.log"))
    }

    pub fn node_home(&self, name: &str) -> PathBuf {
        self.0.join("nodes").join(name)
    }

    /// Removes a dead node's data. It keeps its identity and its configuration.
    pub fn wipe(home: &Path) -> Result<()> {
        let wipe = || {
            for entry in fs::read_dir(home)? {
                match entry?.path() {
                    path if path.ends_with("appendonlydir") => fs::remove_dir_all(path)?,
                    path if path.extension().is_some_and(|it| it == "rdb" || it == "aof") => {
                        fs::remove_file(path)?
                    }
                    _ => {}
                }
            }
            std::io::Result::Ok(())
        };
        wipe().with_context(|| format!("cannot empty {}", home.display()))
    }

    pub fn scenario(&self) -> PathBuf {
        self.0.join("scenario.json")
    }

    /// Only an exploration's finding has one.
    pub fn schedule(&self) -> PathBuf {
        self.0.join("schedule.json")
    }

    /// Whether a run folder has a file or folder of this name.
    pub fn has_part_named(path: &Path) -> bool {
        let run = Self::at(path.parent().unwrap_or(path));
        let others = [SUMMARY, "histograms", "logs", "nodes"].map(|name| run.0.join(name));
        [run.scenario(), run.history(), run.commands(), run.holds(), run.report()]
            .iter()
            .chain(&others)
            .any(|it| it == path)
    }

    pub fn has_a_torn_summary(&self) -> bool {
        files::is_torn(&self.0.join(SUMMARY))
    }

    /// Returns `None` if the run never got that far, or if a crash tore the file.
    pub fn read_summary<T: DeserializeOwned>(&self) -> Result<Option<T>> {
        let path = self.0.join(SUMMARY);
        match path.exists().then(|| files::read_json(&path, SUMMARY_VERSION)).transpose() {
            Err(_) if self.has_a_torn_summary() => Ok(None),
            read => read,
        }
    }

    /// Removes the folder of a run that its driver turned down.
    pub fn discard(self) {
        _ = fs::remove_dir_all(self.0);
    }

    pub fn write_summary(&self, summary: &impl Serialize) -> Result<()> {
        files::write_json(&self.0.join(SUMMARY), summary)
    }

    pub fn write_histograms(&self, latencies: &Latencies) -> Result<()> {
        fs::create_dir_all(self.0.join("histograms"))?;
        latencies.iter().try_for_each(|(operation, completion, phase, latency)| {
            let phase = phase.map(|phase| format!("-{phase}")).unwrap_or_default();
            let mut text = Vec::new();
            latency.write_hgrm(&mut text)?;
            files::write(
                &self.0.join(format!("histograms/{operation}-{completion}{phase}.hgrm")),
                text,
            )
        })
    }
}
