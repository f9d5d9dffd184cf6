//! Puts a ready driver's files, its compiled classes and its Python packages into the user's cache.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};
use std::path::{Path, PathBuf};
use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use lockstorm_servers::binary::cache;
use tokio::process::Command;

use crate::process::{die_with_harness, log_tail, open_log};
use crate::store::files;
use crate::terminal;

fn make_folder(name: &str) -> Result<PathBuf> {
    let home = cache().context("this user has no cache folder; set XDG_CACHE_HOME")?;
    let home = home.join("drivers").join(name);
    fs::create_dir_all(&home).with_context(|| unwritable(&home))?;
    Ok(home)
}

fn folder_for(contents: impl Hash) -> Result<PathBuf> {
    let hash = BuildHasherDefault::<DefaultHasher>::default().hash_one(contents);
    make_folder(&format!("{hash:016x}"))
}

fn unwritable(home: &Path) -> String {
    format!("cannot write to {}; set XDG_CACHE_HOME", home.display())
}

/// Returns their folder. It is named after their contents, so two releases can share the cache.
pub(super) fn files(files: &BTreeMap<String, &[u8]>) -> Result<PathBuf> {
    let home = folder_for(files)?;
    for (name, &contents) in files {
        if !fs::read(home.join(name)).is_ok_and(|found| found == contents) {
            files::write(&home.join(name), contents).with_context(|| unwritable(&home))?;
        }
    }
    Ok(home)
}

/// A folder for compiled classes, which no other run can use while this exists.
pub(super) struct Classes {
    pub(super) folder: PathBuf,
    _lock: fs::File,
}

impl Classes {
    pub(super) fn is_complete(&self) -> bool {
        self.folder.join("compiled").exists()
    }

    pub(super) fn mark_complete(&self) -> Result<()> {
        fs::write(self.folder.join("compiled"), "").with_context(|| unwritable(&self.folder))
    }
}

/// Other sources, a changed class path or another compiler get another folder.
pub(super) async fn classes(
    sources: &BTreeMap<String, &[u8]>,
    classpath: &OsStr,
) -> Result<Classes> {
    let identity = |entry: PathBuf| {
        let path = if entry.ends_with("*") { entry.with_file_name(".") } else { entry };
        (path.canonicalize().ok(), path.metadata().and_then(|it| it.modified()).ok())
    };
    let inputs = std::env::split_paths(classpath).chain(which::which("javac"));
    let folder = folder_for((sources, Vec::from_iter(inputs.map(identity))))?;
    let lock = files::lock_folder(&folder).await.with_context(|| unwritable(&folder))?;
    Ok(Classes { folder, _lock: lock })
}

/// Returns the interpreter of a virtual environment that has these requirements.
pub(super) async fn python(requirements: &[String]) -> Result<PathBuf> {
    let home = make_folder(&requirements.join("+").replace("==", "-"))?;
    let _lock = files::lock_folder(&home).await.with_context(|| unwritable(&home))?;
    let (environment, done) = (home.join("venv"), home.join("installed"));
    let python = environment.join("bin/python");
    // The link to the interpreter dangles once that is upgraded away.
    if !done.exists() || !python.exists() {
        let (wanted, log) = (requirements.join(" and "), home.join("install.log"));
        terminal::remark(format_args!("Installing Python's {wanted} into {}", home.display()));
        _ = (fs::remove_file(&done), fs::remove_file(&log));
        run(Command::new("python3").args(["-m", "venv", "--clear"]).arg(&environment), &log)
            .await
            .context("this driver needs python3 with its venv module (python3-venv on Debian)")?;
        let pip = ["-I", "-m", "pip", "install", "--disable-pip-version-check"];
        run(Command::new(&python).args(pip).args(requirements), &log)
            .await
            .with_context(|| format!("pip could not install {wanted}"))?;
        fs::write(done, "").with_context(|| unwritable(&home))?;
    }
    Ok(python)
}

async fn run(command: &mut Command, log: &Path) -> Result<()> {
    command.stdin(Stdio::null()).stdout(open_log(log)?).stderr(open_log(log)?).kill_on_drop(true);
    die_with_harness(command);
    ensure!(command.status().await?.success(), "{}", log_tail(log));
    Ok(())
}
