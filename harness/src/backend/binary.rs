//! Finds a Redis server to run, or installs one into the user's cache.

use std::fs::{self, File};
use std::path::Path;
use std::process::Stdio;

use anyhow::{Context, Result, anyhow, ensure};
use lockstorm_servers::binary::{Binary, OLDEST_MAJOR, cache};
use tokio::process::Command;
use tokio::task::spawn_blocking;

use crate::outcome::Failure;
use crate::process::{die_with_harness, log_tail};
use crate::store::files::lock_folder;
use crate::terminal;

const INSTALLERS: [&str; 3] = ["micromamba", "mamba", "conda"];
const INSTALL_COMMANDS: [(&str, &str); 6] = [
    ("apt-get", "sudo apt-get update && sudo apt-get install redis-server"),
    ("dnf", "sudo dnf install valkey"),
    ("pacman", "sudo pacman -S valkey"),
    ("zypper", "sudo zypper install valkey"),
    ("apk", "sudo apk add valkey"),
    ("brew", "brew install redis"),
];

/// Returns the server that was given, or else one that this machine has already.
pub async fn find(given: Option<&Path>) -> Result<Option<Binary>, Failure> {
    if let Some(given) = given.map(Path::to_owned) {
        let unusable = format!("--redis-bin {} is no usable server", given.display());
        let binary = blocking(move || Binary::named(&given)).await?;
        return binary.map(Some).context(unusable).map_err(Failure::BadInput);
    }
    let on_path = blocking(|| {
        Binary::on_path(|path, error| {
            terminal::remark(format_args!("Passing over {}: {error:#}", path.display()));
        })
    });
    match (on_path.await?, cache()) {
        (None, Some(cache)) => {
            // Another run may be installing it just now.
            let _lock = lock_folder(&cache).await;
            Ok(blocking(Binary::cached).await?)
        }
        (found, _) => Ok(found),
    }
}

/// Installs conda-forge's server into the user's cache.
pub async fn install() -> Result<Binary> {
    let (cache, installer) = cache().zip(installer()).ok_or_else(missing)?;
    let lock = async { fs::create_dir_all(&cache).and(lock_folder(&cache).await) };
    let _lock = lock
        .await
        .with_context(|| format!("cannot write to {}; give --redis-bin", cache.display()))?;
    if let Some(binary) = blocking(Binary::cached).await? {
        return Ok(binary);
    }
    let prefix = cache.join("redis");
    terminal::remark(format_args!(
        "No Redis found. Installing conda-forge's with {installer} into {}",
        prefix.display()
    ));
    run_installer(installer, &prefix, &cache.join("install.log")).await?;
    blocking(Binary::cached).await?.context("the Redis that was just installed does not run")
}

/// Keeps Ctrl-C working while a server is slow to tell its version.
async fn blocking<T: Send + 'static>(job: impl FnOnce() -> T + Send + 'static) -> Result<T> {
    Ok(spawn_blocking(job).await?)
}

pub fn installer() -> Option<&'static str> {
    INSTALLERS.into_iter().find(|name| which::which(name).is_ok())
}

async fn run_installer(installer: &str, prefix: &Path, log: &Path) -> Result<()> {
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

pub fn install_command() -> String {
    let known = INSTALL_COMMANDS.into_iter().find(|(manager, _)| which::which(manager).is_ok());
    let command = known.unwrap_or(INSTALL_COMMANDS[0]).1;
    // A container's user is often root, and has no `sudo`.
    command.replace("sudo ", if rustix::process::geteuid().is_root() { "" } else { "sudo " })
}

fn missing() -> anyhow::Error {
    anyhow!(
        "no Redis {OLDEST_MAJOR} or later was found. Give --redis-bin PATH, or install it:\n    {}\n\
         If that one is too old, install micromamba, and Lockstorm will fetch a newer one with it.",
        install_command()
    )
}
