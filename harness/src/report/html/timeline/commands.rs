//! Reads the commands that a page can show for its operations.

use std::collections::BTreeMap;

use anyhow::Result;

use crate::judge::Summary;
use crate::report::html::listing::{Landmarks, Shortlist};
use crate::store::{CommandsReader, RunFolder, StoredCommand};
use crate::text::plain;

/// A run without `--trace` keeps fewer.
const MOST_COMMANDS: usize = 20_000;

#[derive(Default)]
pub(super) struct Commands {
    /// In the order in which they were sent.
    pub(super) list: Vec<StoredCommand>,
    pub(super) scripts: BTreeMap<String, String>,
    /// What to say of an operation that has none.
    pub(super) why_none: String,
}

impl Commands {
    pub(super) fn of(summary: &Summary, landmarks: &Landmarks) -> Self {
        let none = |why: &str| Self { why_none: plain(why), ..Self::default() };
        if summary.scenario.is_none() {
            return none("A history alone has no commands.");
        }
        match Self::read(&RunFolder::at(summary.source.path()), landmarks) {
            Ok(Some(commands)) => commands,
            Ok(None) => none("This run kept no commands."),
            Err(error) => {
                none(&format!("No commands, since commands.jsonl is unusable: {error:#}"))
            }
        }
    }

    fn read(folder: &RunFolder, landmarks: &Landmarks) -> Result<Option<Self>> {
        let Some(mut reader) = CommandsReader::open(folder)? else { return Ok(None) };
        let (mut nearest, mut is_cut) = (Shortlist::new(MOST_COMMANDS), false);
        while let Some(command) = reader.next_command()? {
            if command.worker.is_some() && !command.keys.is_empty() {
                let distance = landmarks.distance(command.sent, command.sent);
                is_cut |= nearest.offer(distance, command).is_some();
            }
        }
        let mut list = Vec::from_iter(nearest.iter().cloned());
        list.sort_by_key(|command| command.sent);
        let why_none = match (is_cut, reader.header.complete) {
            (true, _) => {
                "This page has only the commands near violations and faults. The rest are in commands.jsonl."
            }
            (false, true) => "Its worker sent no command on this key meanwhile.",
            (false, false) => {
                "None of its commands was kept. A run keeps those around its violations, and all with --trace."
            }
        };
        Ok(Some(Self { list, scripts: reader.header.scripts, why_none: why_none.to_owned() }))
    }
}
