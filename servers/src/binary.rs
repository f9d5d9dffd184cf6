//! Finds a Redis or Valkey server on this machine.

use std::io::read_to_string;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Error, Result, bail, ensure};

/// The names that a server has on the `PATH`, the preferred one first.
pub const PROGRAMS: [&str; 2] = ["redis-server", "valkey-server"];
/// Where an installed server is, within Lockstorm's [`cache`].
const CACHED_SERVER: &str = "redis/bin/redis-server";
/// Older servers lack commands that the harness and the library need.
pub const OLDEST_MAJOR: u32 = 7;
const VERSION_TIMEOUT: Duration = Duration::from_secs(10);

/// A server that runs, and is new enough.
#[derive(Clone)]
pub struct Binary {
    /// Its absolute path.
    pub path: PathBuf,
    /// Its product and version, such as "Redis 7.0.15".
    pub version: String,
}

impl Binary {
    /// Checks the server that has this path, or this name on the `PATH`.
    pub fn named(name: &Path) -> Result<Self> {
        // Links stay unresolved: Debian's binary decides what it is from the name it is run by.
        let path = std::path::absolute(which::which(name).context("not an executable file")?)?;
        Ok(Self { version: version_in(&banner(&path)?)?, path })
    }

    /// Returns the first usable server on the `PATH`, and reports each one that is `unusable`.
    pub fn on_path(unusable: impl Fn(&Path, Error)) -> Option<Self> {
        let mut paths = PROGRAMS.into_iter().flat_map(which::which);
        paths.find_map(|path| Self::named(&path).map_err(|error| unusable(&path, error)).ok())
    }

    /// Returns the server that was installed into the cache, if there is one.
    pub fn cached() -> Option<Self> {
        Self::named(&cache()?.join(CACHED_SERVER)).ok()
    }
}

fn banner(path: &Path) -> Result<String> {
    let mut command = Command::new(path);
    command.arg("--version").stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null());
    let (mut child, began) = (command.spawn()?, Instant::now());
    while child.try_wait()?.is_none() {
        if began.elapsed() > VERSION_TIMEOUT {
            child.kill().and_then(|()| child.wait())?;
            bail!("`--version` hangs");
        }
        std::thread::sleep(Duration::from_millis(1));
    }
    Ok(read_to_string(child.stdout.context("`--version` has no output")?)?)
}

/// Reads what a server prints for `--version`, and refuses a server that is too old.
pub fn version_in(banner: &str) -> Result<String> {
    let (product, rest) =
        banner.split_once(" v=").context("`--version` does not name Redis or Valkey")?;
    let product = product.trim_end_matches(" server");
    let number = rest.split_whitespace().next().unwrap_or_default();
    let major: u32 = number.split('.').next().and_then(|major| major.parse().ok()).unwrap_or(0);
    ensure!(
        major >= OLDEST_MAJOR,
        "it is {product} {number}, and version {OLDEST_MAJOR} or later is needed"
    );
    Ok(format!("{product} {number}"))
}

/// Lockstorm's folder in the user's cache.
pub fn cache() -> Option<PathBuf> {
    Some(dirs::cache_dir()?.join("lockstorm"))
}
