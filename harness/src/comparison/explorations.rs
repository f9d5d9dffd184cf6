//! A campaign's explorations: which it lists, and how each ended.

use std::path::Path;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::ShardManifest;
use crate::outcome::Outcome;
use crate::store::{EXPLORATION, EXPLORATION_VERSION, files};

#[derive(Clone, Deserialize, PartialEq, Serialize)]
pub struct ListedExploration {
    pub folder: String,
    pub shard: usize,
    pub title: String,
    /// It is a control, and has to show a finding of this kind.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub must_find: Option<String>,
}

pub struct Explored {
    pub title: String,
    /// What it makes the campaign's outcome.
    pub outcome: Outcome,
    pub cause: String,
    /// Whether there is nothing left to try.
    pub is_finished: bool,
}

/// The part of `exploration.json` that a campaign reads.
#[derive(Deserialize)]
struct Stored {
    outcome: Outcome,
    conclusion: String,
    complete: bool,
    #[serde(default)]
    schedules: usize,
    #[serde(default)]
    injected: usize,
    findings: Vec<Finding>,
}

#[derive(Deserialize)]
struct Finding {
    kind: String,
    severity: String,
    title: String,
}

impl ListedExploration {
    /// `home` is its shard's folder.
    pub fn result(&self, home: &Path, manifest: &ShardManifest) -> Result<Explored> {
        let (path, title) = (
            home.join(&self.folder).join(EXPLORATION),
            format!("the exploration of {}", self.title),
        );
        files::refuse_unless_file(&path)?;
        if !path.exists() || files::is_torn(&path) {
            return Ok(Explored {
                title,
                outcome: Outcome::Inconclusive,
                cause: "it was not played".to_owned(),
                is_finished: false,
            });
        }
        let Stored { outcome, conclusion, complete, schedules, injected, findings } =
            files::read_json(&path, EXPLORATION_VERSION)?;
        let is_wanted = |it: &Finding| self.must_find.as_ref() == Some(&it.kind);
        let bug = findings.iter().find(|it| it.severity != "note");
        let is_finished = complete && outcome != Outcome::Error;
        // No other job tests this lock, so an exploration that tried little is never excused.
        let is_excused = manifest.allow_inconclusive && injected * 2 > schedules;
        let (outcome, cause) = match (&self.must_find, bug) {
            (Some(kind), _) if findings.iter().any(is_wanted) => {
                (Outcome::Kept, format!("found {kind}, as a control must"))
            }
            (Some(kind), _) if outcome != Outcome::Error => (
                Outcome::Inconclusive,
                format!("the control is not met, as it did not find {kind}"),
            ),
            (None, Some(bug)) => {
                (outcome, format!("{}; see {}/index.html", bug.title, self.folder))
            }
            _ if outcome == Outcome::Inconclusive && is_excused => (Outcome::Kept, conclusion),
            _ => (outcome, conclusion),
        };
        Ok(Explored { title, outcome, cause, is_finished })
    }
}

impl ShardManifest {
    pub fn own_explorations(&self) -> impl Iterator<Item = &ListedExploration> {
        self.explorations.iter().filter(|it| it.shard == self.shard)
    }

    pub(super) fn explored(&self, home: &Path) -> Result<Vec<Explored>> {
        self.own_explorations().map(|it| it.result(home, self)).collect()
    }
}
