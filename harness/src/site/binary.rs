//! Finding a Redis server to run, or installing one into the user's cache.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use tokio::process::Command;

use crate::outcome::Failure;
use crate::report;
use crate::supervisor::{die_with_harness, log_tail};

pub(super) const PROGRAMS: [&str; 2] = ["redis-server", "valkey-server"];
const CACHED_SERVER: &str = "redis/bin/redis-server";
const OLDEST_MAJOR: u32 = 7;
const INSTALLERS: [&str; 3] = ["micromamba", "mamba", "conda"];
const INSTALL_COMMANDS: [(&str, &str); 6] = [
    ("apt-get", "sudo apt-get install redis-server"),
    ("dnf", "sudo dnf install valkey"),
    ("pacman", "sudo pacman -S valkey"),
    ("zypper", "sudo zypper install valkey"),
    ("apk", "sudo apk add valkey"),
    ("brew", "brew install redis"),
];

#[derive(Clone)]
pub struct Binary {
    pub path: PathBuf,
    /// Such as "Redis 7.0.15".
    pub version: String,
}

impl Binary {
    /// The one given, or else one that this machine has already.
    pub async fn find(given: Option<&Path>) -> Result<Option<Self>, Failure> {
        if let Some(given) = given {
            let binary =
                async { Self::at(which::which(given).context("not an executable file")?).await };
            let context = || format!("--redis-bin {} is no usable server", given.display());
            return binary.await.map(Some).with_context(context).map_err(Failure::BadInput);
        }
        for path in PROGRAMS.into_iter().flat_map(which::which) {
            match Self::at(path.clone()).await {
                Ok(binary) => return Ok(Some(binary)),
                Err(error) => {
                    report::remark(format_args!("Passing over {}: {error:#}", path.display()))
                }
            }
        }
        let Ok(cache) = cache() else { return Ok(None) };
        // It may be half installed.
        let _turn = await_turn(&cache).await;
        Ok(Self::at(cache.join(CACHED_SERVER)).await.ok())
    }

    async fn at(path: PathBuf) -> Result<Self> {
        // Links stay unresolved: Debian's binary decides what it is from the name it is run by.
        let path = std::path::absolute(path)?;
        let output =
            Command::new(&path).arg("--version").stdin(Stdio::null()).kill_on_drop(true).output();
        let output = tokio::time::timeout(Duration::from_secs(10), output)
            .await
            .context("`--version` hangs")??;
        Ok(Self { path, version: version_in(&String::from_utf8_lossy(&output.stdout))? })
    }

    /// Into the user's cache.
    pub async fn install() -> Result<Self> {
        let (cache, installer) = (cache()?, installer().ok_or_else(missing)?);
        let turn = async { fs::create_dir_all(&cache).and(await_turn(&cache).await) };
        let _turn = turn
            .await
            .with_context(|| format!("cannot write to {}; give --redis-bin", cache.display()))?;
        let (prefix, server) = (cache.join("redis"), cache.join(CACHED_SERVER));
        if let Ok(binary) = Self::at(server.clone()).await {
            return Ok(binary);
        }
        report::remark(format_args!(
            "No Redis found. Installing conda-forge's with {installer} into {}",
            prefix.display()
        ));
        install(installer, &prefix, &cache.join("install.log")).await?;
        Self::at(server).await.context("the Redis that was just installed does not run")
    }
}

/// From what a server prints for `--version`.
pub(super) fn version_in(banner: &str) -> Result<String> {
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

pub fn cache() -> Result<PathBuf> {
    Ok(dirs::cache_dir().ok_or_else(missing)?.join("lockstorm"))
}

/// Two runs that start together must not both install.
pub async fn await_turn(cache: &Path) -> io::Result<File> {
    let turn = File::create(cache.join("install.lock"))?;
    while let Err(fs::TryLockError::WouldBlock) = turn.try_lock() {
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    Ok(turn)
}

pub fn installer() -> Option<&'static str> {
    INSTALLERS.into_iter().find(|name| which::which(name).is_ok())
}

async fn install(installer: &str, prefix: &Path, log: &Path) -> Result<()> {
    // Whatever is there is the remains of an installation that did not finish.
    _ = fs::remove_dir_all(prefix);
    let output = File::create(log)?;
    let mut command = Command::new(installer);
    command.args([
        "create",
        "--yes",
        "--override-channels",
        "--channel",
        "conda-forge",
        "--prefix",
    ]);
    command.arg(prefix).arg(format!("redis-server>={OLDEST_MAJOR}"));
    command.stdin(Stdio::null()).stdout(output.try_clone()?).stderr(output).kill_on_drop(true);
    die_with_harness(&mut command);
    let status = command.status().await.with_context(|| format!("cannot run {installer}"))?;
    ensure!(
        status.success(),
        "{installer} could not install Redis. {}\n{}",
        log_tail(log),
        missing()
    );
    Ok(())
}

pub fn install_command() -> &'static str {
    let known = INSTALL_COMMANDS.into_iter().find(|(manager, _)| which::which(manager).is_ok());
    known.unwrap_or(INSTALL_COMMANDS[0]).1
}

fn missing() -> anyhow::Error {
    let command = install_command();
    anyhow!(
        "no Redis {OLDEST_MAJOR} or later was found. Give --redis-bin PATH, or install it:\n    {command}"
    )
}
