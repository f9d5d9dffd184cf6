//! Finds the runs under some folders, and names the variant of each.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::{Comparison, Digest, State, Trial};
use crate::scenario::{Flag, Scenario};
use crate::store::{Entry, Roster, RunFolder};

/// Enough for a folder of downloads, each with a shard's folder in it.
const DEEPEST_SEARCH: usize = 3;

#[derive(Default)]
struct Finds {
    visited: HashSet<PathBuf>,
    rosters: Vec<(PathBuf, Roster)>,
    runs: Vec<RunFolder>,
}

impl Finds {
    fn search(&mut self, folder: &Path, depth: usize) -> Result<()> {
        let unreadable = || format!("cannot read the folder {}", folder.display());
        if !self.visited.insert(folder.canonicalize().with_context(unreadable)?) {
            return Ok(());
        }
        if RunFolder::at(folder).exists() {
            self.runs.push(RunFolder::at(folder));
            return Ok(());
        }
        let rosters = Roster::all_in(folder)?;
        if rosters.is_empty() && depth < DEEPEST_SEARCH {
            let entries = fs::read_dir(folder).with_context(unreadable)?.flatten();
            let within =
                BTreeSet::from_iter(entries.map(|entry| entry.path()).filter(|path| path.is_dir()));
            within.iter().try_for_each(|path| self.search(path, depth + 1))?;
        }
        self.rosters.extend(rosters.into_iter().map(|roster| (folder.to_owned(), roster)));
        Ok(())
    }
}

impl Comparison {
    pub fn gather(folders: &[PathBuf]) -> Result<Self> {
        let mut finds = Finds::default();
        folders.iter().try_for_each(|folder| finds.search(folder, 0))?;
        ensure!(
            !finds.rosters.is_empty() || !finds.runs.is_empty(),
            "no run is in {}; give the folder of a campaign, of a shard or of some runs",
            Vec::from_iter(folders.iter().map(|folder| folder.display().to_string())).join(" or ")
        );
        let mut comparison = Self::default();
        while let Some((_, first)) = finds.rosters.first().cloned() {
            let (shards, others): (Vec<_>, _) = finds
                .rosters
                .into_iter()
                .partition(|(_, roster)| roster.is_part_of_the_same_plan(&first));
            finds.rosters = others;
            comparison.add_campaign(&first, &shards)?;
        }
        comparison.add_loose_runs(&finds.runs)?;
        comparison.tell_servers_apart();
        Ok(comparison)
    }

    /// With no regard to the other shards.
    pub fn of_shard(folder: &Path, roster: &Roster) -> Result<Self> {
        let mut comparison = Self { campaigns: vec![roster.campaign.clone()], ..Self::default() };
        for entry in &roster.runs {
            if entry.shard == roster.shard {
                comparison.add_entry(folder, roster, entry)?;
            } else {
                comparison.shared_nemeses.extend(super::problems::counted(&entry.nemeses));
            }
        }
        Ok(comparison)
    }

    fn add_campaign(&mut self, plan: &Roster, shards: &[(PathBuf, Roster)]) -> Result<()> {
        if !self.campaigns.contains(&plan.campaign) {
            self.campaigns.push(plan.campaign.clone());
        }
        let mut missing = BTreeSet::new();
        for entry in &plan.runs {
            let mut homes =
                shards.iter().filter(|(_, roster)| roster.shard == entry.shard).peekable();
            if homes.peek().is_none() && !entry.spare {
                missing.insert(entry.shard);
                self.trials.push(trial(plan, entry, State::ShardMissing));
            }
            homes.try_for_each(|(folder, roster)| self.add_entry(folder, roster, entry))?;
        }
        let first_seed = plan.runs.first().map_or(0, |entry| entry.seed);
        let name = |shard| {
            format!(
                "shard {shard}/{} of {}, with the first seed {first_seed},",
                plan.shards, plan.campaign
            )
        };
        self.missing_shards.extend(missing.into_iter().map(name));
        Ok(())
    }

    fn add_entry(&mut self, home: &Path, roster: &Roster, entry: &Entry) -> Result<()> {
        let folder = RunFolder::at(home.join(&entry.folder));
        let state = match Digest::if_finished(&folder)? {
            Some(digest) => State::Finished(folder, Box::new(digest)),
            None if entry.spare => return Ok(()),
            None if roster.out_of_time => State::OutOfTime,
            None => State::Unfinished,
        };
        self.trials.push(trial(roster, entry, state));
        Ok(())
    }

    /// Their variants are named by the settings in which they differ.
    fn add_loose_runs(&mut self, folders: &[RunFolder]) -> Result<()> {
        let scenario_of = |folder: &RunFolder| -> Result<Scenario> {
            let lack = || {
                format!("{} has no scenario.json; try `lockstorm check`", folder.path().display())
            };
            Ok(Scenario {
                steps: Vec::new(),
                ..folder.read_manifest()?.with_context(lack)?.scenario
            })
        };
        let scenarios: Vec<Scenario> = folders.iter().map(scenario_of).collect::<Result<_>>()?;
        let mut uses = HashMap::<Flag, usize>::new();
        for flag in scenarios.iter().flat_map(Scenario::settings) {
            *uses.entry(flag).or_default() += 1;
        }
        for (folder, scenario) in folders.iter().zip(&scenarios) {
            let own = scenario.settings().into_iter().filter(|flag| uses[flag] < scenarios.len());
            let details = own.map(|(flag, value)| {
                format!(", {} {}", &flag[2..], value.unwrap_or_default()).trim_end().to_owned()
            });
            self.trials.push(Trial {
                variant: [scenario.title()].into_iter().chain(details).collect(),
                note: None,
                fault: scenario.nemesis_list(),
                seed: scenario.seed,
                state: State::Finished(folder.clone(), Box::new(Digest::of(folder)?)),
                nemeses: scenario.nemeses.clone(),
                must_break: Vec::new(),
                may_be_inconclusive: false,
            });
        }
        Ok(())
    }

    fn tell_servers_apart(&mut self) {
        let server =
            |trial: &Trial| Some(trial.digest()?.server.clone()).filter(|it| !it.is_empty());
        let mut servers = HashMap::<String, HashSet<String>>::new();
        for trial in &self.trials {
            servers.entry(trial.variant.clone()).or_default().extend(server(trial));
        }
        for trial in &mut self.trials {
            if let Some(server) = server(trial).filter(|_| servers[&trial.variant].len() > 1) {
                trial.variant += &format!(", {server}");
            }
        }
    }
}

fn trial(roster: &Roster, entry: &Entry, state: State) -> Trial {
    let Entry { variant, note, fault, nemeses, seed, must_break, .. } = entry.clone();
    Trial {
        variant,
        note,
        fault,
        seed,
        state,
        nemeses,
        must_break,
        may_be_inconclusive: roster.allow_inconclusive,
    }
}
