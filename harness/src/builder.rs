//! One run, from a program or a `#[test]`.

use std::ffi::{OsStr, OsString};
use std::fmt;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Context;
use lockstorm_checkers::{Property, Verdict};
use tokio_util::sync::CancellationToken;

use crate::backend::BackendChoice;
use crate::outcome::{Failure, Outcome};
use crate::process::Executable;
use crate::report::{self, Rerun};
use crate::run::{self, Caller, RunOptions, Runs};
use crate::store::files;
use crate::{judge, terminal};

/// Builds one run. Each setting means what the flag of the same name does.
#[derive(Clone, Debug)]
#[must_use]
pub struct Test {
    flags: Vec<OsString>,
    executable: Option<PathBuf>,
}

impl Test {
    /// Starts from the faults to inject, listed as `--nemesis` takes them.
    pub fn new(nemesis: &str) -> Self {
        Self { flags: Vec::new(), executable: None }.set("nemesis", nemesis)
    }

    /// Tests the lock behind this program or command, or a ready driver.
    pub fn driver(self, name_or_command: impl AsRef<OsStr>) -> Self {
        self.set("driver", name_or_command)
    }

    /// Chooses the lock. The default is the first that the driver supports.
    pub fn lock(self, name: &str) -> Self {
        self.set("lock", name)
    }

    /// Chooses `standalone`, `sentinel`, `cluster` or `independent`.
    pub fn topology(self, name: &str) -> Self {
        self.set("topology", name)
    }

    /// Fixes the faults and the clients' choices, but not their timing.
    pub fn seed(self, seed: u64) -> Self {
        self.set("seed", seed.to_string())
    }

    /// Sets how long the run lasts, unless its faults need longer.
    pub fn time_limit(self, limit: Duration) -> Self {
        self.set("time-limit", humantime::format_duration(limit).to_string())
    }

    /// Sets where the run gets its folder. The default is `results`.
    pub fn out(self, folder: impl AsRef<Path>) -> Self {
        self.set("out", folder.as_ref())
    }

    /// Sets any other flag of `lockstorm run`, named without its dashes. A switch takes `""`.
    pub fn set(mut self, flag: &str, value: impl AsRef<OsStr>) -> Self {
        let mut word = OsString::from(format!("--{flag}"));
        if !value.as_ref().is_empty() {
            word.extend(["=".as_ref(), value.as_ref()]);
        }
        self.flags.push(word);
        self
    }

    /// Says where the `lockstorm` command is, if it is not on the `PATH`.
    ///
    /// A driver of your own does not need it. Lockstorm's own locks run inside it, and it removes
    /// the containers of a test that is killed. So without it, `auto` means local processes.
    pub fn executable(self, path: impl Into<PathBuf>) -> Self {
        Self { executable: Some(path.into()), ..self }
    }

    /// Plays the run, and blocks until it is judged. Tests may call this side by side.
    ///
    /// # Errors
    /// Fails if a setting is wrong, or if no run could start. A run that starts and then fails has
    /// the outcome [`Outcome::Error`].
    pub fn run(self) -> Result<Summary, Error> {
        // On a thread of its own, it can start a runtime even if the caller is in another.
        let played = std::thread::spawn(|| self.play()).join();
        played.unwrap_or_else(|panic| std::panic::resume_unwind(panic)).map_err(Error)
    }

    fn play(self) -> Result<Summary, Failure> {
        let mut options = RunOptions::parse(&self.flags).map_err(Failure::BadInput)?;
        let lockstorm = Executable::installed(self.executable);
        let backend = &mut options.backend;
        if !lockstorm.exists() && backend.backend == BackendChoice::Auto && backend.image.is_none()
        {
            backend.backend = BackendChoice::Local;
        }
        if options.lock.len() > 1 || options.test_count > 1 {
            return Err(Failure::BadInput(anyhow::anyhow!(
                "a test is one run; build one for each lock and seed"
            )));
        }
        if options.dry_run {
            return Err(Failure::BadInput(anyhow::anyhow!(
                "a test plays its run; leave dry-run out"
            )));
        }
        let (runs, remarks) = Runs::new(&options).map_err(Failure::BadInput)?;
        remarks.iter().for_each(terminal::remark);
        files::refuse_long_path(&options.output.out).map_err(Failure::BadInput)?;
        let (caller, drivers) =
            (Caller { lockstorm, interrupt: CancellationToken::new() }, runs.drivers().to_vec());
        let mut first = None;
        let played = run::within(
            &caller,
            &options.backend,
            &drivers,
            &options.output.out,
            async |context| {
                run::play_all(&options, runs, context, |summary| {
                    first = Some(summary);
                    Ok(ControlFlow::Break(()))
                })
                .await
            },
        );
        tokio::runtime::Runtime::new().context("cannot start the runtime")?.block_on(played)?;
        Ok(Summary(first.context("no run took place")?))
    }
}

/// What a run found. `Display` gives what the command prints, and `Serialize` its `summary.json`.
#[derive(serde::Serialize)]
pub struct Summary(judge::Summary);

impl Summary {
    /// Whether the run kept its promises.
    #[must_use]
    pub fn outcome(&self) -> Outcome {
        self.0.outcome
    }

    /// What the history shows of a property, or `None` if this lock is not checked for it.
    #[must_use]
    pub fn verdict(&self, property: Property) -> Option<Verdict> {
        Some(self.0.properties.get(&property)?.finding.verdict)
    }

    /// The run's folder, which has its history and its `report.html`.
    #[must_use]
    pub fn folder(&self) -> &Path {
        self.0.source.path().as_ref()
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let summaries = std::slice::from_ref(&self.0);
        formatter.write_str(&report::results(summaries, summaries, &Rerun::with(Vec::new())))?;
        self.0.error.iter().try_for_each(|error| writeln!(formatter, "error: {error}"))
    }
}

impl fmt::Debug for Summary {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}

/// Why no run could start.
pub struct Error(Failure);

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.0, formatter)
    }
}

/// A test that unwraps the error shows its message.
impl fmt::Debug for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}

impl std::error::Error for Error {}
