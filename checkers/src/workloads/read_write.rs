//! Read-write: a writer overlaps nobody, no reader is refused among readers, and no valid writer
//! is refused a downgrade.
//!
//! A hold counts as a reader's from the invocation of its downgrade, unless that fails. Unknown
//! acquires start none, so every overlap is certain. Memory follows the running holds and waiters.

use std::collections::BTreeMap;

use foldhash::HashMap;

use super::{Suite, Workload, needs_nothing};
use crate::causes::{Incident, Span, What};
use crate::evidence::{Exhibit, Grant, Kind, Violation};
use crate::history::{Completion, EventRef, Function, Header, Key, Refusal, Schema, Share};
use crate::properties::{Checker, Cleanup};
use crate::replay::{Fact, Hold, Holder, Response};
use crate::report::Property;
use crate::tally::Tally;

pub(super) const WORKLOAD: Workload =
    Workload { name: "read-write", schema: Schema::Modes, validate: needs_nothing, checkers };

fn checkers(header: &Header) -> Box<dyn Suite> {
    let own = (Property::ReadWrite, ReadWrite::new(header));
    Box::new(own.and(Property::Cleanup, Cleanup::new(header)))
}

/// A grant is compared with at most this many writers, and as many readers.
const MOST_RIVALS: usize = 16;

#[derive(Default)]
struct LockState {
    /// Both maps are keyed by process.
    writers: BTreeMap<u64, Holder>,
    readers: BTreeMap<u64, Reader>,
    /// The calls under way. A lock with none, and no holders, is forgotten.
    calls: u64,
    waiting_writers: u64,
    /// When a writer last asked or stopped asking. A lock may hold readers back for its sake.
    writer_seen: Option<u64>,
}

struct Reader {
    holder: Holder,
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

    fn begin(&mut self, hold @ &Hold { ref key, grant, share, .. }: &Hold) {
        let downgrade = self.early_downgrades.remove(&(grant.process, key.clone()));
        self.admit(
            key,
            hold.holder(),
            grant.granted,
            share == Share::Read || downgrade.is_some(),
            downgrade,
        );
    }

    fn admit(&mut self, key: &Key, holder: Holder, time: u64, reads: bool, downgrade: Option<u64>) {
        let lock = self.locks.entry(key.clone()).or_default();
        let writers = lock.writers.values().take(MOST_RIVALS).map(|writer| (*writer, "write"));
        let readers = lock.readers.values().take(if reads { 0 } else { MOST_RIVALS });
        let rivals = Vec::from_iter(writers.chain(readers.map(|reader| (reader.holder, "read"))));
        if !rivals.is_empty() {
            let key = key.name.clone();
            let incidents =
                rivals.iter().map(|(it, _)| Incident::two_holders(&key, *it, holder, time));
            self.tally.add_several(Kind::WriterOverlaps, incidents.collect(), move |index| {
                let (rival, side) = rivals[index];
                let own = granted(holder.grant, if reads { "read" } else { "write" });
                Violation::new(Kind::WriterOverlaps, &key, [granted(rival.grant, side), own])
            });
        }
        if reads {
            self.shared += u64::from(!lock.readers.is_empty());
            self.shared_after_downgrade +=
                u64::from(lock.readers.values().any(|reader| reader.downgrade.is_some()));
            lock.readers.insert(holder.grant.process, Reader { holder, downgrade });
        } else {
            lock.writers.insert(holder.grant.process, holder);
        }
    }

    fn forget_if_idle(&mut self, key: &Key) {
        let is_idle =
            |it: &LockState| it.calls == 0 && it.writers.is_empty() && it.readers.is_empty();
        if self.locks.get(key).is_some_and(is_idle) {
            self.locks.remove(key);
        }
    }

    /// A failed downgrade means that the process has been a writer all along.
    fn undo_downgrade(
        &mut self,
        key: &Key,
        &Response { call, at, valid_holds, refusal, .. }: &Response<'_>,
    ) {
        let readers = &mut self.locks.entry(key.clone()).or_default().readers;
        let asked_here = |reader: &Reader| reader.downgrade == Some(call.at.line);
        if readers.get(&at.process).is_some_and(asked_here) {
            let Some(Reader { holder, .. }) = readers.remove(&at.process) else { return };
            self.admit(key, holder, at.time, false, None);
        } else if self.early_downgrades.remove(&(at.process, key.clone())).is_none() {
            return;
        }
        if let (&[holder], Some(_)) = (valid_holds, refusal) {
            let events = [
                granted(holder.grant, "write"),
                call.at.cite("asked to downgrade"),
                at.cite("was refused"),
            ];
            let violation = Violation::new(Kind::DowngradeRefused, key, events);
            let incident = Incident::refused(&key.name, holder, call.at.time, at.time);
            self.tally.add(violation.kind, incident, || violation);
        }
    }

    fn judge_refusal(&mut self, key: &Key, &Response { call, at, refusal, .. }: &Response<'_>) {
        let lock = self.locks.entry(key.clone()).or_default();
        let no_writer_asked =
            lock.waiting_writers == 0 && lock.writer_seen.is_none_or(|seen| seen < call.at.time);
        // A former writer's own release may be late, and until then its lock is not open.
        let held_throughout = |reader: &&Reader| {
            reader.downgrade.is_none() && reader.holder.grant.granted < call.at.time
        };
        if (call.function, call.share, refusal)
            == (Function::Acquire, Share::Read, Some(Refusal::Busy))
            && no_writer_asked
            && call.keys.len() == 1
            && let Some(reader) = lock.readers.values().find(held_throughout)
        {
            let events = [
                granted(reader.holder.grant, "read"),
                call.at.cite("asked to read"),
                at.cite("was told that the lock is busy"),
            ];
            let violation = Violation::new(Kind::ReaderRefused, key, events);
            let span = Span::new(reader.holder.grant.invoked, at.time);
            self.tally.add(
                violation.kind,
                Incident::new(&key.name, span, What::ReaderRefused),
                || violation,
            );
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
                self.forget_if_idle(key);
            }
            Fact::Released { key, at: EventRef { process, .. } } => {
                _ = self.early_downgrades.remove(&(process, key.clone()))
            }
            Fact::Invoked(call) => {
                for key in &call.keys {
                    let (lock, process) =
                        (self.locks.entry(key.clone()).or_default(), call.at.process);
                    lock.calls += 1;
                    lock.waiting_writers +=
                        u64::from(call.is_waiter() && call.share == Share::Whole);
                    let is_downgrade = call.function == Function::Downgrade && call.nested;
                    if !is_downgrade || lock.readers.contains_key(&process) {
                        continue;
                    }
                    let line = call.at.line;
                    if let Some(holder) = lock.writers.remove(&process) {
                        lock.readers.insert(process, Reader { holder, downgrade: Some(line) });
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
                    self.locks.entry(key.clone()).and_modify(|lock| lock.calls -= 1);
                    self.forget_if_idle(key);
                }
            }
            _ => {}
        }
    }

    fn tally(&mut self) -> &mut Tally {
        &mut self.tally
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
