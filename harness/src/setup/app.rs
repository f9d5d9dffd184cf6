//! A user's own service, which a run starts in place of workers.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

/// These flags of a run say what Lockstorm's own clients do and promise, so an app has none of them.
const NOT_FOR_APPS: [&str; 17] = [
    "workload",
    "lock",
    "driver",
    "driver-option",
    "concurrency",
    "workers",
    "keys",
    "keys-per-acquire",
    "rate",
    "lease",
    "fixed-lease",
    "wait",
    "hold",
    "replica-acks",
    "expect",
    "promise",
    "toxiproxy",
];

/// Only its file's path is stored, since the rest may have secrets in it.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct App {
    pub file: PathBuf,
    /// It is absent until the app has been watched for a moment.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub habits: Option<Habits>,
    /// It is empty in a stored scenario, until the file has been read again.
    #[serde(skip)]
    pub commands: Arc<AppCommands>,
}

/// What an app was seen to do before the first fault. It decides which faults `all` stands for.
#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Serialize)]
pub struct Habits {
    pub runs_scripts: bool,
    /// Whether it subscribes to a channel that is named after a lock.
    pub subscribes: bool,
    /// Whether a copy asked for a lock that another held.
    pub waits: bool,
    pub has_fixed_clock: bool,
}

#[derive(Default, PartialEq)]
pub struct AppCommands {
    pub setup: Option<String>,
    pub start: String,
    pub load: Option<String>,
    pub check: String,
    pub check_timeout: Duration,
    /// The pattern that its locks match, as for Redis's `KEYS`.
    pub keys: String,
    pub env: Vec<(String, String)>,
}

impl fmt::Debug for AppCommands {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(crate::secrets::REDACTED)
    }
}

impl App {
    /// Whether `lockstorm app` has this flag of `lockstorm run`.
    pub fn takes(key: &str) -> bool {
        !NOT_FOR_APPS.contains(&key)
    }

    /// Its commands run here.
    pub fn folder(&self) -> &Path {
        self.file.parent().unwrap_or(&self.file)
    }

    /// Such as "payouts/repaired". Many projects would give the file itself the same name.
    pub fn name(&self) -> String {
        let folder = self.folder().file_name().unwrap_or_default();
        Path::new(folder).join(self.file.file_stem().unwrap_or_default()).display().to_string()
    }
}
