//! Finds the runs under some folders. Every command that takes a folder of runs looks here, so
//! that none passes over a run which another fails.

use std::collections::{BTreeSet, HashSet};
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::{ShardManifest, UNFINISHED};
use crate::store::RunFolder;

const DEEPEST_SEARCH: usize = 8;
/// Only root can read this folder, which is at the top of many a disk.
const LOST_AND_FOUND: &str = "lost+found";

#[derive(Default)]
pub(super) struct Found {
    visited: HashSet<PathBuf>,
    pub(super) manifests: Vec<(PathBuf, ShardManifest)>,
    /// The runs that belong to no campaign.
    pub(super) runs: Vec<RunFolder>,
}

/// Returns the folder of every run at or under `path`.
pub fn run_folders(path: &Path) -> Result<Vec<RunFolder>> {
    let folders = Found::under(&[path.to_owned()])?.folders();
    ensure!(
        !folders.is_empty(),
        "{} holds no run; give a folder with a history.jsonl, or a history file",
        path.display()
    );
    Ok(folders)
}

impl Found {
    pub(super) fn under(folders: &[PathBuf]) -> Result<Self> {
        let mut found = Self::default();
        folders.iter().try_for_each(|folder| found.search(folder, 0))?;
        found.folders().iter().try_for_each(RunFolder::refuse_links)?;
        Ok(found)
    }

    /// Lists the campaigns' runs that have begun, and all the others, in the order of their paths.
    pub(super) fn folders(&self) -> Vec<RunFolder> {
        let listed = self.manifests.iter().flat_map(|(home, manifest)| {
            let own = manifest.runs.iter().filter(|entry| entry.shard == manifest.shard);
            own.map(|entry| home.join(&entry.folder))
        });
        let paths = listed.chain(self.runs.iter().map(|run| run.path().to_owned()));
        BTreeSet::from_iter(paths)
            .into_iter()
            .map(RunFolder::at)
            .filter(RunFolder::exists)
            .collect()
    }

    fn search(&mut self, folder: &Path, depth: usize) -> Result<()> {
        let unreadable = || format!("cannot read the folder {}", folder.display());
        if !self.visited.insert(folder.canonicalize().with_context(unreadable)?) {
            return Ok(());
        }
        ensure!(
            depth <= DEEPEST_SEARCH,
            "{} is over {DEEPEST_SEARCH} folders deep; give a folder nearer to the runs",
            folder.display()
        );
        let is_run = RunFolder::at(folder).exists();
        self.runs.extend(is_run.then(|| RunFolder::at(folder)));
        let manifests = ShardManifest::all_in(folder)?;
        let listed =
            manifests.iter().flat_map(|manifest| &manifest.runs).map(|entry| &*entry.folder);
        let accounted_for: HashSet<_> =
            listed.chain([UNFINISHED, LOST_AND_FOUND]).map(|it| folder.join(it)).collect();
        let entries = fs::read_dir(folder).with_context(unreadable)?.flatten();
        for path in BTreeSet::from_iter(entries.map(|entry| entry.path())) {
            // A run's own folders are not searched, but its replays may be among them.
            let may_have_runs = if is_run { RunFolder::at(&path).exists() } else { path.is_dir() };
            if may_have_runs && !accounted_for.contains(&path) {
                self.search(&path, depth + 1)?;
            }
        }
        self.manifests.extend(manifests.into_iter().map(|manifest| (folder.to_owned(), manifest)));
        Ok(())
    }
}
