//! The layout of a run folder.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result, ensure};
use lockstorm_checkers::Latencies;
use serde::{Deserialize, Serialize};

use crate::scenario::{Name, Scenario};

const MANIFEST: &str = "scenario.json";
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
}

#[derive(Clone)]
pub struct RunFolder(PathBuf);

impl RunFolder {
    /// Makes a folder under `parent` that no other run has, and stores the manifest in it.
    pub fn create(parent: &Path, manifest: &Manifest) -> Result<Self> {
        let Scenario { lock, topology, seed, .. } = &manifest.scenario;
        let time = humantime::format_rfc3339_seconds(SystemTime::now())
            .to_string()
            .replace(['-', ':'], "");
        let name = format!("{time}-{}-{}-{seed}", Name(lock), Name(topology));
        let unwritable =
            || format!("cannot create a folder in {}; choose another with --out", parent.display());
        fs::create_dir_all(parent).with_context(unwritable)?;
        let mut path = parent.join(&name);
        for copy in 2.. {
            match fs::create_dir(&path) {
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
                    path = parent.join(format!("{name}-{copy}"))
                }
                created => {
                    created
                        .and_then(|()| fs::create_dir(path.join("logs")))
                        .with_context(unwritable)?;
                    break;
                }
            }
        }
        let folder = Self(path);
        folder.write_manifest(manifest)?;
        Ok(folder)
    }

    /// The run folder at `path`, or else those directly in it.
    pub fn find(path: &Path) -> Result<Vec<Self>> {
        let is_run =
            |path: &Path| path.join(MANIFEST).exists() || Self(path.to_owned()).history().exists();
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

    pub fn log(&self, name: &str) -> PathBuf {
        self.0.join("logs").join(format!("{name}.log"))
    }

    pub fn node_home(&self, name: &str) -> PathBuf {
        self.0.join("nodes").join(name)
    }

    /// `None` if the folder has only a history.
    pub fn read_manifest(&self) -> Result<Option<Manifest>> {
        let path = self.0.join(MANIFEST);
        let read = || -> Result<Manifest> {
            let text = fs::read_to_string(&path)?;
            let value: serde_json::Value =
                serde_json::from_str(text.trim_start_matches('\u{feff}'))?;
            let version =
                value["version"].as_u64().context("it needs a whole number as its `version`")?;
            ensure!(
                version == VERSION,
                "it has version {version}, and this Lockstorm knows {VERSION}; upgrade Lockstorm"
            );
            let manifest: Manifest = serde_json::from_value(value)?;
            manifest.scenario.validate()?;
            Ok(manifest)
        };
        path.exists()
            .then(read)
            .transpose()
            .with_context(|| format!("cannot read {}", path.display()))
    }

    pub fn write_manifest(&self, manifest: &Manifest) -> Result<()> {
        self.write_json(MANIFEST, manifest)
    }

    /// For a run that its driver turned down.
    pub fn discard(self) {
        _ = fs::remove_dir_all(self.0);
    }

    pub fn write_summary(&self, summary: &impl Serialize) -> Result<()> {
        self.write_json("summary.json", summary)
    }

    pub fn write_histograms(&self, latencies: &Latencies) -> Result<()> {
        fs::create_dir_all(self.0.join("histograms"))?;
        latencies.iter().try_for_each(|(operation, completion, phase, latency)| {
            let phase = phase.map(|phase| format!("-{phase}")).unwrap_or_default();
            self.write(&format!("histograms/{operation}-{completion}{phase}.hgrm"), |file| {
                latency.write_hgrm(file)
            })
        })
    }

    fn write_json(&self, name: &str, value: &impl Serialize) -> Result<()> {
        self.write(name, |file| {
            serde_json::to_writer_pretty(&mut *file, value)?;
            writeln!(file)
        })
    }

    fn write(
        &self,
        name: &str,
        fill: impl FnOnce(&mut BufWriter<File>) -> io::Result<()>,
    ) -> Result<()> {
        let path = self.0.join(name);
        let written = File::create(&path)
            .map(BufWriter::new)
            .and_then(|mut file| fill(&mut file).and_then(|()| file.flush()));
        written.with_context(|| format!("cannot write {}", path.display()))
    }
}
