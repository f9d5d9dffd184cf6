//! Read-write: a writer overlaps nobody, no reader is refused among readers, and no valid writer
//! is refused a downgrade.
//!
//! A hold counts as a reader's from the invocation of its downgrade, unless that fails. Unknown
//! acquires start none, so every overlap is certain. Memory follows the running holds and waiters.

use std::collections::BTreeMap;

use foldhash::HashMap;

use super::{Suite, Workload, needs_nothing};
use crate::evidence::{Exhibit, Grant, Kind, Violation};
use crate::history::{Completion, EventRef, Function, Header, Key, Refusal, Schema, Share};
use crate::properties::{Checker, Cleanup};
use crate::replay::{Fact, Hold, Response};
use crate::report::Property;
use crate::tally::Tally;

pub(super) const WORKLOAD: Workload =
    Workload { name: "read-write", schema: Schema::Modes, validate: needs_nothing, checkers };

fn checkers(header: &Header) -> Box<dyn Suite> {
    let own = (Property::ReadWrite, ReadWrite::new(header));
    Box::new(own.and(Property::Cleanup, Cleanup::new(header)))
}

#[derive(Default)]
struct LockState {
    /// Both maps are keyed by process.
    writers: BTreeMap<u64, Grant>,
    readers: BTreeMap<u64, Reader>,
    waiting_writers: u64,
    /// When a writer last asked or stopped asking. A lock may hold readers back for its sake.
    writer_seen: Option<u64>,
}

struct Reader {
    grant: Grant,
    /// The line of its downgrade, if it was a writer.
    downgrade: Option<u64>,
}

#[derive(Default)]
struct ReadWrite {
    is_recorded: bool,
    locks: HashMap<Key, LockState>,
    /// Processes that asked for a downgrade in the very instant of their grant, with the line.
    early_downgrades: HashMap<(u64, Key), u64>,
    shared: u64,
    shared_after_downgrade: u64,
    tally: Tally,
}

fn granted(grant: Grant, side: &str) -> Exhibit {
    EventRef { line: grant.line, time: grant.granted, process: grant.process }
        .cite(format!("was granted the lock, to {side}"))
}

impl ReadWrite {
    fn new(header: &Header) -> Self {
        Self { is_recorded: header.is_recorded(), ..Self::default() }
    }

    fn begin(&mut self, &Hold { ref key, grant, share, .. }: &Hold) {
        let downgrade = self.early_downgrades.remove(&(grant.process, key.clone()));
        self.admit(key, grant, share == Share::Read || downgrade.is_some(), downgrade);
    }

    fn admit(&mut self, key: &Key, grant: Grant, reads: bool, downgrade: Option<u64>) {
        let lock = self.locks.entry(key.clone()).or_default();
        let writer = lock.writers.values().next().map(|writer| granted(*writer, "write"));
        let reader = || {
            lock.readers
                .values()
                .next()
                .filter(|_| !reads)
                .map(|reader| granted(reader.grant, "read"))
        };
        if let Some(other) = writer.or_else(reader) {
            let own = granted(grant, if reads { "read" } else { "write" });
            self.tally.add(|| Violation::new(Kind::WriterOverlaps, key, [other, own]));
        }
        if reads {
            self.shared += u64::from(!lock.readers.is_empty());
            self.shared_after_downgrade +=
                u64::from(lock.readers.values().any(|reader| reader.downgrade.is_some()));
            lock.readers.insert(grant.process, Reader { grant, downgrade });
        } else {
            lock.writers.insert(grant.process, grant);
        }
    }

    /// A failed downgrade means that the process has been a writer all along.
    fn undo_downgrade(
        &mut self,
        key: &Key,
        &Response { call, at, valid_grants, .. }: &Response<'_>,
    ) {
        let readers = &mut self.locks.entry(key.clone()).or_default().readers;
        let asked_here = |reader: &Reader| reader.downgrade == Some(call.at.line);
        if readers.get(&at.process).is_some_and(asked_here) {
            let Some(Reader { grant, .. }) = readers.remove(&at.process) else { return };
            self.admit(key, grant, false, None);
        } else if self.early_downgrades.remove(&(at.process, key.clone())).is_none() {
            return;
        }
        if let [grant] = valid_grants {
            let events = [
                granted(*grant, "write"),
                call.at.cite("asked to downgrade"),
                at.cite("was refused"),
            ];
            self.tally.add(|| Violation::new(Kind::DowngradeRefused, key, events));
        }
    }

    fn judge_refusal(&mut self, key: &Key, &Response { call, at, refusal, .. }: &Response<'_>) {
        let lock = self.locks.entry(key.clone()).or_default();
        let no_writer_asked =
            lock.waiting_writers == 0 && lock.writer_seen.is_none_or(|seen| seen < call.at.time);
        // A former writer's own release may be late, and until then its lock is not open.
        let held_throughout =
            |reader: &&Reader| reader.downgrade.is_none() && reader.grant.granted < call.at.time;
        if (call.function, call.share, refusal)
            == (Function::Acquire, Share::Read, Some(Refusal::Busy))
            && no_writer_asked
            && call.keys.len() == 1
            && let Some(reader) = lock.readers.values().find(held_throughout)
        {
            let events = [
                granted(reader.grant, "read"),
                call.at.cite("asked to read"),
                at.cite("was told that the lock is busy"),
            ];
            self.tally.add(|| Violation::new(Kind::ReaderRefused, key, events));
        }
    }
}

impl Checker for ReadWrite {
    fn observe(&mut self, fact: &Fact<'_>) {
        match *fact {
            Fact::HoldBegan(hold) => self.begin(hold),
            Fact::HoldEnded(Hold { key, grant, .. }, _) => {
                if let Some(lock) = self.locks.get_mut(key) {
                    lock.writers.remove(&grant.process);
                    lock.readers.remove(&grant.process);
                }
            }
            Fact::Released { key, process } => {
                _ = self.early_downgrades.remove(&(process, key.clone()))
            }
            Fact::Invoked(call) => {
                for key in &call.keys {
                    let (lock, process) =
                        (self.locks.entry(key.clone()).or_default(), call.at.process);
                    lock.waiting_writers +=
                        u64::from(call.is_waiter() && call.share == Share::Whole);
                    let is_downgrade = call.function == Function::Downgrade && call.nested;
                    if !is_downgrade || lock.readers.contains_key(&process) {
                        continue;
                    }
                    let line = call.at.line;
                    if let Some(grant) = lock.writers.remove(&process) {
                        lock.readers.insert(process, Reader { grant, downgrade: Some(line) });
                    } else {
                        self.early_downgrades.insert((process, key.clone()), line);
                    }
                }
            }
            Fact::Completed(response @ Response { call, at, .. }) => {
                for key in &call.keys {
                    match (response.completion, call.function) {
                        (Completion::Fail, Function::Downgrade) => {
                            self.undo_downgrade(key, response)
                        }
                        (Completion::Fail, _) => self.judge_refusal(key, response),
                        _ => {}
                    }
                    if let Some(lock) = self
                        .locks
                        .get_mut(key)
                        .filter(|_| call.is_waiter() && call.share == Share::Whole)
                    {
                        (lock.waiting_writers, lock.writer_seen) =
                            (lock.waiting_writers - 1, Some(at.time));
                    }
                }
            }
            _ => {}
        }
    }

    fn finish(mut self) -> Option<Tally> {
        let lacks = [
            (self.shared, "no two readers ever overlapped"),
            (self.shared_after_downgrade, "no reader ever joined a writer that had downgraded"),
        ];
        self.tally.doubt = lacks
            .iter()
            .find(|(count, _)| self.is_recorded && *count == 0)
            .map(|(_, doubt)| (*doubt).to_owned());
        self.tally.figures.extend([
            ("shared_reads", self.shared),
            ("after_downgrade", self.shared_after_downgrade),
        ]);
        Some(self.tally)
    }
}
