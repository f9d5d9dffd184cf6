//! A campaign's folder: choosing it, and picking up where an earlier start stopped.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use crate::cli::SiteArguments;
use crate::commands::trial;
use crate::comparison::{Comparison, Digest, State};
use crate::report::Program;
use crate::store::{Roster, RunFolder, UNFINISHED, files};
use crate::summary::Summary;

const RESULTS: &str = "results";

/// Returns the folder, and a lock that keeps others from playing the same shard in it.
pub(super) fn claim(asked: Option<&Path>, roster: &Roster) -> Result<(PathBuf, File)> {
    let name = roster.campaign.chars().take(60).map(|c| if c.is_alphanumeric() { c } else { '-' });
    let out = match asked.map(Path::to_owned).or_else(|| interrupted_one(roster)) {
        Some(out) => files::make_folder(&out).map(|()| out)?,
        None => files::new_folder(Path::new(RESULTS), &String::from_iter(name))?,
    };
    ensure!(
        Roster::all_in(&out)?.iter().all(|found| found.is_part_of_the_same_plan(roster)),
        "{} holds a campaign with other settings, seeds or shards, or another server; choose another --out",
        out.display()
    );
    let path = roster.path(&out).with_extension("lock");
    let lock = File::create(&path)
        .with_context(|| format!("cannot write {}; choose another --out", path.display()))?;
    ensure!(
        !matches!(lock.try_lock(), Err(fs::TryLockError::WouldBlock)),
        "this shard is already running in {}; wait for it, or choose another --out",
        out.display()
    );
    Ok((out, lock))
}

/// Only the latest start of this very shard counts, and only if it did not reach its end: old
/// results must never pass for new ones.
fn interrupted_one(roster: &Roster) -> Option<PathBuf> {
    let start_in = |folder: PathBuf| {
        let is_alike =
            |found: &Roster| found.shard == roster.shard && found.is_part_of_the_same_plan(roster);
        Some((Roster::all_in(&folder).ok()?.into_iter().find(is_alike)?, folder))
    };
    let folders = fs::read_dir(RESULTS).ok()?.flatten().map(|entry| entry.path());
    let (found, folder) = folders.filter_map(start_in).max_by(|one, other| one.1.cmp(&other.1))?;
    let trials = Comparison::of_shard(&folder, &found).ok()?.trials;
    trials.iter().any(|trial| matches!(trial.state, State::Unfinished)).then_some(folder)
}

/// Returns whether the run is finished. What an unfinished one left is moved out of the way.
pub(super) fn recover(folder: &RunFolder, site: &SiteArguments) -> Result<bool> {
    let path = folder.path();
    if Digest::if_finished(folder)?.is_some() {
        if folder.read_summary::<Digest>()?.is_none() {
            trial::conclude(Summary::of_folder(folder)?, folder, &Program::with(site.flags()));
        }
        return Ok(true);
    }
    if let (true, Some(name)) = (path.exists(), path.file_name()) {
        let aside = files::new_folder(&path.with_file_name(UNFINISHED), &name.to_string_lossy())?;
        fs::rename(path, aside).with_context(|| format!("cannot move {} aside", path.display()))?;
    }
    Ok(false)
}
