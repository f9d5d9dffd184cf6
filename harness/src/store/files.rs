//! Reading and writing whole files, with errors that name them.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, ensure};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::text::plain;

pub fn read_json<T: DeserializeOwned>(path: &Path, known: u64) -> Result<T> {
    let read = || -> Result<T> {
        let text = fs::read_to_string(path)?;
        let text = text.trim_start_matches('\u{feff}');
        let value: Value = serde_json::from_str(text)?;
        let version =
            value["version"].as_u64().context("it needs a whole number as its `version`")?;
        ensure!(
            version == known,
            "it has version {version}, and this Lockstorm knows {known}; upgrade Lockstorm"
        );
        // It is parsed again from the text, so that an error names its line.
        Ok(serde_json::from_str(text)?)
    };
    read().with_context(|| format!("cannot read {}", path.display()))
}

pub fn write_json(path: &Path, value: &impl Serialize) -> Result<()> {
    write(path, serde_json::to_string_pretty(value)? + "\n")
}

/// Writes through a rename, so that a crash leaves either the whole file or none of it.
pub fn write(path: &Path, contents: impl AsRef<[u8]>) -> Result<()> {
    let draft = path.with_extension(format!("{:x}.part", rand::random::<u64>()));
    let written = fs::write(&draft, contents).and_then(|()| fs::rename(&draft, path));
    written
        .inspect_err(|_| _ = fs::remove_file(&draft))
        .with_context(|| format!("cannot write {}", path.display()))
}

pub fn refuse_link(path: &Path) -> Result<()> {
    ensure!(
        !path.is_symlink(),
        "{} is a symbolic link, and could lead anywhere; remove it, or put what it stands for in its place",
        plain(&path.display().to_string())
    );
    Ok(())
}

/// Accepts an ordinary file, or nothing at all. Reading a pipe or a device might never end.
pub fn refuse_unless_file(path: &Path) -> Result<()> {
    refuse_link(path)?;
    let name = plain(&path.display().to_string());
    ensure!(path.is_file() || !path.exists(), "{name} is no ordinary file; remove it");
    Ok(())
}

/// Starts a new file in place of any old one, so that nothing is written through a link.
pub fn replace(path: &Path) -> io::Result<File> {
    match fs::remove_file(path) {
        Err(error) if error.kind() != ErrorKind::NotFound => Err(error),
        _ => File::create_new(path),
    }
}

pub fn make_folder(path: &Path) -> Result<()> {
    fs::create_dir_all(path).with_context(|| unwritable(path))
}

/// Creates a folder that did not exist, named after the time and `name`.
pub fn new_folder(parent: &Path, name: &str) -> Result<PathBuf> {
    make_folder(parent)?;
    let time =
        humantime::format_rfc3339_seconds(SystemTime::now()).to_string().replace(['-', ':'], "");
    let mut path = parent.join(format!("{time}-{name}"));
    for copy in 2.. {
        match fs::create_dir(&path) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {
                path = parent.join(format!("{time}-{name}-{copy}"));
            }
            created => {
                created.with_context(|| unwritable(parent))?;
                break;
            }
        }
    }
    Ok(path)
}

fn unwritable(path: &Path) -> String {
    format!("cannot create a folder in {}; choose another with --out", path.display())
}

/// Waits for a lock on `folder`, so that two runs that start together do not both install there.
pub async fn lock_folder(folder: &Path) -> io::Result<File> {
    let lock = File::create(folder.join("install.lock"))?;
    while let Err(fs::TryLockError::WouldBlock) = lock.try_lock() {
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    Ok(lock)
}
