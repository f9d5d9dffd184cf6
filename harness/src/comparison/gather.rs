//! Finds the runs under some folders, and names the variant of each.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::{Comparison, Digest, State, Trial};
use crate::scenario::{Flag, Scenario};
use crate::store::{Entry, Roster, RunFolder, UNFINISHED};

const DEEPEST_SEARCH: usize = 8;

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
        ensure!(
            depth <= DEEPEST_SEARCH,
            "{} is over {DEEPEST_SEARCH} folders deep; give a folder nearer to the runs",
            folder.display()
        );
        let is_run = RunFolder::at(folder).exists();
        self.runs.extend(is_run.then(|| RunFolder::at(folder)));
        let rosters = Roster::all_in(folder)?;
        let listed = rosters.iter().flat_map(|roster| &roster.runs).map(|entry| &*entry.folder);
        let accounted_for: HashSet<_> =
            listed.chain([UNFINISHED]).map(|it| folder.join(it)).collect();
        let entries = fs::read_dir(folder).with_context(unreadable)?.flatten();
        for path in BTreeSet::from_iter(entries.map(|entry| entry.path())) {
            // A run's own folders are not searched, but its replays may be among them.
            let may_have_runs = if is_run { RunFolder::at(&path).exists() } else { path.is_dir() };
            if may_have_runs && !accounted_for.contains(&path) {
                self.search(&path, depth + 1)?;
            }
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
        let Roster { campaign, shard, shards, .. } = roster;
        let part = (*shards > 1).then(|| format!(", shard {shard}/{shards} only"));
        let campaigns = vec![campaign.clone() + &part.unwrap_or_default()];
        let mut comparison = Self { campaigns, ..Self::default() };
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
        let (mut missing, first_trial) = (BTreeSet::new(), self.trials.len());
        for entry in &plan.runs {
            let mut homes =
                shards.iter().filter(|(_, roster)| roster.shard == entry.shard).peekable();
            if homes.peek().is_none() && !entry.spare {
                missing.insert(entry.shard);
                self.trials.push(trial(plan, entry, State::ShardMissing));
            }
            homes.try_for_each(|(folder, roster)| self.add_entry(folder, roster, entry))?;
        }
        // A run that never started a server belongs with those that did.
        let trials = &mut self.trials[first_trial..];
        let started = trials.iter().filter(|trial| !trial.server.is_empty());
        let servers: HashMap<_, _> =
            started.map(|it| (it.variant.clone(), it.server.clone())).collect();
        for trial in trials.iter_mut().filter(|trial| trial.server.is_empty()) {
            trial.server.clone_from(servers.get(&trial.variant).unwrap_or(&plan.server));
        }
        let server = Some(format!(" on {}", plan.server)).filter(|_| !plan.server.is_empty());
        let server = server.unwrap_or_default();
        let first_seed = plan.runs.first().map_or(0, |entry| entry.seed);
        let name = |shard| {
            format!(
                "shard {shard}/{} of {}{server}, with the first seed {first_seed},",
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
            None if entry.spare && (roster.out_of_time || self.has_met(entry)) => return Ok(()),
            None if roster.out_of_time => State::OutOfTime,
            None => State::Unfinished,
        };
        self.trials.push(trial(roster, entry, state));
        Ok(())
    }

    fn has_met(&self, control: &Entry) -> bool {
        let is_alike = |it: &&Trial| it.variant == control.variant && it.fault == control.fault;
        let digests = self.trials.iter().filter(is_alike).filter_map(Trial::digest);
        control.must_break.iter().all(|&property| digests.clone().any(|it| it.violates(property)))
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
            let digest = Digest::of(folder)?;
            self.trials.push(Trial {
                server: digest.server.clone(),
                variant: [scenario.title()].into_iter().chain(details).collect(),
                note: None,
                fault: scenario.nemesis_list(),
                seed: scenario.seed,
                state: State::Finished(folder.clone(), Box::new(digest)),
                nemeses: scenario.nemeses.clone(),
                must_break: Vec::new(),
                may_be_inconclusive: false,
            });
        }
        Ok(())
    }

    fn tell_servers_apart(&mut self) {
        let server = |trial: &Trial| Some(trial.server.clone()).filter(|it| !it.is_empty());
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
        server: if let State::Finished(_, digest) = &state {
            digest.server.clone()
        } else {
            String::new()
        },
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
