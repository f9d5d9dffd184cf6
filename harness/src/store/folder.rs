//! The layout of a run folder.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use lockstorm_checkers::Latencies;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::files;
use crate::scenario::{Name, Scenario};
use crate::summary;

const MANIFEST: &str = "scenario.json";
const SUMMARY: &str = "summary.json";
const VERSION: u64 = 1;

/// The contents of `scenario.json`.
#[derive(Clone, Deserialize, Serialize)]
pub struct Manifest {
    version: u64,
    pub environment: Environment,
    #[serde(flatten)]
    pub scenario: Scenario,
}

/// What a run ran on.
#[derive(Clone, Deserialize, Serialize)]
pub struct Environment {
    pub backend: String,
    pub server: String,
    /// As the user named it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub image: Option<String>,
    /// Its version, if the clients' links ran through it.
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

impl Manifest {
    pub fn new(scenario: Scenario, environment: Environment) -> Self {
        Self { version: VERSION, environment, scenario }
    }

    pub fn read(path: &Path) -> Result<Self> {
        let manifest: Self = files::read_json(path, VERSION)?;
        manifest.scenario.validate().with_context(|| format!("cannot read {}", path.display()))?;
        Ok(manifest)
    }
}

#[derive(Clone)]
pub struct RunFolder(PathBuf);

impl RunFolder {
    pub fn at(path: impl Into<PathBuf>) -> Self {
        Self(path.into())
    }

    /// Makes a folder under `parent` that no other run has, and stores the manifest in it.
    pub fn create(parent: &Path, manifest: &Manifest) -> Result<Self> {
        let scenario @ Scenario { topology, seed, .. } = &manifest.scenario;
        let name = format!("{}-{}-{seed}", scenario.subject(), Name(topology));
        Self::at(files::new_folder(parent, &name)?).furnish(manifest)
    }

    pub fn furnish(self, manifest: &Manifest) -> Result<Self> {
        files::make_folder(&self.0.join("logs"))?;
        self.write_manifest(manifest)?;
        Ok(self)
    }

    pub fn exists(&self) -> bool {
        self.0.join(MANIFEST).exists() || self.history().exists()
    }

    /// The run folder at `path`, or else those directly in it.
    pub fn find(path: &Path) -> Result<Vec<Self>> {
        let is_run = |path: &Path| Self::at(path).exists();
        if is_run(path) {
            return Ok(vec![Self(path.to_owned())]);
        }
        let entries =
            fs::read_dir(path).with_context(|| format!("cannot read {}", path.display()))?;
        let mut runs: Vec<PathBuf> =
            entries.flatten().map(|entry| entry.path()).filter(|path| is_run(path)).collect();
        ensure!(
            !runs.is_empty(),
            "{} holds no run; give a folder with a history.jsonl, or a history file",
            path.display()
        );
        runs.sort();
        Ok(runs.into_iter().map(Self).collect())
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn history(&self) -> PathBuf {
        self.0.join("history.jsonl")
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

    /// `None` if the folder has only a history.
    pub fn read_manifest(&self) -> Result<Option<Manifest>> {
        let path = self.0.join(MANIFEST);
        path.exists().then(|| Manifest::read(&path)).transpose()
    }

    /// `None` if the run never got that far.
    pub fn read_summary<T: DeserializeOwned>(&self) -> Result<Option<T>> {
        let path = self.0.join(SUMMARY);
        path.exists().then(|| files::read_json(&path, summary::VERSION)).transpose()
    }

    pub fn write_manifest(&self, manifest: &Manifest) -> Result<()> {
        files::write_json(&self.0.join(MANIFEST), manifest)
    }

    /// For a run that its driver turned down.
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
