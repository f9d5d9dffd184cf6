//! A campaign's folder: choosing it, and picking up where an earlier start stopped.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, ensure};

use crate::backend::BackendOptions;
use crate::comparison::{Comparison, Digest, ShardManifest, State, UNFINISHED};
use crate::judge::Summary;
use crate::report::Rerun;
use crate::store::{RunFolder, files};

const RESULTS: &str = "results";

/// Returns the folder, and a lock that keeps others from playing the same shard in it.
pub(super) fn claim(asked: Option<&Path>, manifest: &ShardManifest) -> Result<(PathBuf, File)> {
    let name =
        manifest.campaign.chars().take(60).map(|c| if c.is_alphanumeric() { c } else { '-' });
    let out = match asked.map(Path::to_owned).or_else(|| interrupted_one(manifest)) {
        Some(out) => files::make_folder(&out).map(|()| out)?,
        None => files::new_folder(Path::new(RESULTS), &String::from_iter(name))?,
    };
    ensure!(
        ShardManifest::all_in(&out)?.iter().all(|found| found.is_part_of_the_same_plan(manifest)),
        "{} holds a campaign with other settings, seeds or shards, or another server; choose another --out",
        out.display()
    );
    let path = manifest.path(&out).with_extension("lock");
    for entry in &manifest.runs {
        let folder = out.join(&entry.folder);
        let log = out.join(format!("{}.log", entry.folder));
        [&log, &folder, &folder.join("logs")]
            .into_iter()
            .try_for_each(|it| files::refuse_link(it))?;
        RunFolder::at(folder).refuse_links()?;
    }
    [&path, &out.join(UNFINISHED)].into_iter().try_for_each(|it| files::refuse_link(it))?;
    let lock = File::create(&path)
        .with_context(|| format!("cannot write {}; choose another --out", path.display()))?;
    ensure!(
        !matches!(lock.try_lock(), Err(fs::TryLockError::WouldBlock)),
        "this shard is already running in {}; wait for it, or choose another --out",
        out.display()
    );
    Ok((out, lock))
}

/// Finds the folder to resume. Only the latest start of this shard counts, and only if it did not
/// finish, so that old results never pass for new ones.
fn interrupted_one(manifest: &ShardManifest) -> Option<PathBuf> {
    let start_in = |folder: PathBuf| {
        let is_alike = |found: &ShardManifest| {
            found.shard == manifest.shard && found.is_part_of_the_same_plan(manifest)
        };
        Some((ShardManifest::all_in(&folder).ok()?.into_iter().find(is_alike)?, folder))
    };
    let folders = fs::read_dir(RESULTS).ok()?.flatten().map(|entry| entry.path());
    let (found, folder) = folders.filter_map(start_in).max_by(|one, other| one.1.cmp(&other.1))?;
    let runs = Comparison::of_shard(&folder, &found).ok()?.runs;
    runs.iter().any(|trial| matches!(trial.state, State::Unfinished)).then_some(folder)
}

/// Returns whether the run is finished. What an unfinished one left is moved out of the way.
pub(super) fn recover(folder: &RunFolder, backend: &BackendOptions) -> Result<bool> {
    let path = folder.path();
    if Digest::if_finished(folder)?.is_some() {
        if folder.read_summary::<Digest>()?.is_none() {
            crate::run::conclude(
                Summary::of_folder(folder)?,
                folder,
                &Rerun::with(backend.flags()),
            );
        }
        return Ok(true);
    }
    if let (true, Some(name)) = (path.exists(), path.file_name()) {
        let aside = files::new_folder(&path.with_file_name(UNFINISHED), &name.to_string_lossy())?;
        fs::rename(path, aside).with_context(|| format!("cannot move {} aside", path.display()))?;
    }
    Ok(false)
}
