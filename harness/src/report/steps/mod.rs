//! A violation as a few numbered steps: its events, the commands behind them, and role changes.
//!
//! The steps only illustrate. They come from the history and the stored commands, and from the
//! history alone where a folder has no commands.

mod commands;
mod operations;
mod story;
mod words;

use anyhow::Result;
use lockstorm_checkers::Violation;
use operations::Operation;
pub use story::Story;
pub(super) use story::{Change, role_step};
pub(super) use words::client;
pub use words::{call, terminal_lines};

use crate::judge::Summary;
use crate::store::{CommandsHeader, CommandsReader, Excerpt, RunFolder, StoredCommand};

pub struct Step {
    /// A history of Jepsen's has no times.
    pub time: Option<u64>,
    /// The client, worker or node whose step it is. It is `None` for the harness.
    pub actor: Option<String>,
    pub act: Act,
}

pub enum Act {
    Command(Call),
    /// An event of the history, as a sentence. A `hold` is one of two that overlap.
    Event {
        sentence: String,
        is_a_hold: bool,
    },
    /// The same, for a change of the actor's role.
    Role(String),
}

pub struct Call {
    pub nodes: Vec<String>,
    /// The command, shortened.
    pub text: String,
    /// It is `None` if none came.
    pub reply: Option<String>,
    /// The whole text of its script, on one line.
    pub script: Option<String>,
    /// What is wrong with it, such as that the key was another client's.
    pub remark: Option<String>,
}

/// What a run folder has on its violations.
#[derive(Default)]
pub(super) struct Sources {
    pub(super) header: CommandsHeader,
    /// In order of time.
    pub(super) commands: Vec<StoredCommand>,
    operations: Vec<Operation>,
    /// Why a file could not be used.
    pub(super) problem: Option<String>,
}

/// The violations that have evidence: the first of each property, then the second, and so on.
pub(super) fn kept_violations(summary: &Summary) -> Vec<&Violation> {
    let lists = summary.properties.values().map(|judged| &judged.finding.evidence);
    let mut ranked = Vec::from_iter(lists.flat_map(|list| list.iter().enumerate()));
    ranked.sort_by_key(|(rank, _)| *rank);
    ranked.into_iter().map(|(_, violation)| violation).collect()
}

impl Sources {
    /// Reads what is needed for `violations`, each file in one pass.
    pub(super) fn read(summary: &Summary, violations: &[&Violation]) -> Self {
        let Some(scenario) = summary.scenario.as_ref().filter(|_| !violations.is_empty()) else {
            return Self::default();
        };
        let folder = RunFolder::at(summary.source.path());
        // It is the run's own excerpt, so that each violation gets the same steps everywhere.
        let excerpt = Excerpt::around(&kept_violations(summary), scenario);
        let mut sources = Self::of_commands(&folder, excerpt);
        match operations::read(&folder.history(), violations, &sources.commands, scenario) {
            Ok(operations) => sources.operations = operations,
            Err(error) => sources.problem = Some(format!("{error:#}")),
        }
        sources
    }

    /// Reads only the commands, which is all that an app's run has.
    pub(super) fn of_commands(folder: &RunFolder, excerpt: Excerpt) -> Self {
        let mut sources = Self::default();
        if let Err(error) = sources.read_commands(folder, excerpt) {
            sources.problem =
                Some(format!("No commands, since commands.jsonl is unusable: {error:#}"));
        }
        sources
    }

    fn read_commands(&mut self, folder: &RunFolder, mut excerpt: Excerpt) -> Result<()> {
        let Some(mut reader) = CommandsReader::open(folder)? else { return Ok(()) };
        while let Some(command) = reader.next_command()? {
            excerpt.offer(command);
        }
        (self.header, self.commands) = (reader.header, excerpt.finish());
        Ok(())
    }
}
