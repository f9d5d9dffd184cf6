//! Cleanup: a lease after the last heal and the last completion, nothing of a lock is in Redis.
//!
//! The harness looks, and lists what it found in a `residue` note. Each item is one violation.

use lockstorm_protocol::history::Leftover;

use super::{Checker, FaultWindows};
use crate::evidence::{Exhibit, Kind, Violation};
use crate::history::{HarnessNote, Header, Note};
use crate::replay::Fact;
use crate::tally::Tally;

#[derive(Default)]
pub(crate) struct Cleanup {
    lease: Option<u64>,
    quiet_since: u64,
    /// This is `None` until a `residue` note comes.
    tally: Option<Tally>,
}

impl Cleanup {
    pub(crate) fn new(header: &Header) -> Self {
        Self { lease: header.params.lease, ..Self::default() }
    }

    fn inspect(&mut self, note: &HarnessNote, left: Option<&[Leftover]>) {
        let tally = self.tally.get_or_insert_default();
        let Some(leftovers) = left else {
            tally.doubt =
                Some(format!("the note on line {} does not say what was left", note.line));
            return;
        };
        let has_expired = self.lease.is_some_and(|lease| note.time - self.quiet_since >= lease);
        if !leftovers.is_empty() && !has_expired {
            tally.doubt =
                Some("what was left in Redis may still have been within its lease".into());
            return;
        }
        for Leftover { key, node, what, .. } in leftovers {
            tally.add(|| {
                let (line, time, what) = (note.line, note.time, format!("found {what} on {node}"));
                let found = Exhibit { line, time: Some(time), process: None, what };
                Violation::new(Kind::Residue, key, [found])
            });
        }
    }
}

impl Checker for Cleanup {
    fn observe(&mut self, fact: &Fact<'_>) {
        match *fact {
            Fact::Invoked(call) => self.quiet_since = call.at.time,
            Fact::Completed(response) => self.quiet_since = response.at.time,
            Fact::Harness(note) if FaultWindows::changes_at(note) => self.quiet_since = note.time,
            Fact::Harness(note @ HarnessNote { parsed: Some(Note::Residue(left)), .. }) => {
                self.inspect(note, left.as_deref().ok());
            }
            _ => {}
        }
    }

    fn finish(self) -> Option<Tally> {
        self.tally
    }
}
