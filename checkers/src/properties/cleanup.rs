//! Cleanup: a lease after the last heal and the last completion, nothing of a lock is in Redis.
//!
//! The harness looks, and lists what it found in a `residue` note. Each item is one violation,
//! unless it will expire and is known to block nobody.

use std::time::Duration;

use lockstorm_protocol::history::Leftover;

use super::last_use::LastUse;
use super::{Checker, FaultWindows};
use crate::causes::{Incident, Span, What};
use crate::evidence::{Exhibit, Kind, Violation};
use crate::history::{HarnessNote, Header, Names, Note};
use crate::replay::Fact;
use crate::tally::Tally;

#[derive(Default)]
pub(crate) struct Cleanup {
    lease: Option<u64>,
    names: Names,
    last_use: LastUse,
    quiet_since: u64,
    was_inspected: bool,
    tally: Tally,
}

impl Cleanup {
    pub(crate) fn new(header: &Header) -> Self {
        Self { lease: header.params.lease, names: header.names.clone(), ..Self::default() }
    }

    fn inspect(
        &mut self,
        &HarnessNote { line, time, .. }: &HarnessNote,
        left: Option<&[Leftover]>,
    ) {
        self.was_inspected = true;
        let Some(left) = left else {
            self.tally.doubt = Some(format!("the note on line {line} does not say what was left"));
            return;
        };
        let has_expired = self.lease.is_some_and(|lease| time - self.quiet_since >= lease);
        for leftover in left.iter().filter(|it| !is_harmless(it)) {
            if !has_expired {
                self.tally.doubt =
                    Some("what was left in Redis may still have been within its lease".into());
                return;
            }
            let key = self.names.key(&leftover.key);
            let taken = self.last_use.taken(&key);
            let found = Exhibit { line, time: Some(time), process: None, what: describe(leftover) };
            let what = What::Residue { taken: taken.map(|it| it.span) };
            self.tally.add(
                Kind::Residue,
                Incident::new(&key.name, Span::new(time, time), what),
                move || {
                    Violation::new(
                        Kind::Residue,
                        &key,
                        taken.and_then(|it| it.cite()).into_iter().chain([found]),
                    )
                },
            );
        }
    }
}

fn is_harmless(leftover: &Leftover) -> bool {
    leftover.blocks == Some(false) && leftover.ttl.is_some_and(|ttl| ttl >= 0)
}

fn describe(Leftover { node, what, ttl, .. }: &Leftover) -> String {
    match ttl.map(u64::try_from) {
        None => format!("found {what} on {node}"),
        Some(Ok(ttl)) => {
            format!("found {what} on {node}, with a TTL of {:.1?}", Duration::from_nanos(ttl))
        }
        Some(Err(_)) => format!("found {what} on {node}, with no TTL"),
    }
}

impl Checker for Cleanup {
    fn observe(&mut self, fact: &Fact<'_>) {
        if self.lease.is_some() {
            self.last_use.observe(fact);
        }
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

    fn tally(&mut self) -> &mut Tally {
        &mut self.tally
    }

    fn finish(self) -> Option<Tally> {
        self.was_inspected.then_some(self.tally)
    }
}
