//! Read-write: a writer overlaps nobody, no reader is refused among readers, and no valid writer
//! is refused a downgrade.
//!
//! A hold counts as a reader's from the invocation of its downgrade, unless that fails. Unknown
//! acquires start none, so every overlap is certain. Memory follows the running holds and waiters.

use std::collections::BTreeMap;

use foldhash::HashMap;

use super::Checker;
use crate::evidence::{Exhibit, Grant, Kind, Mark, Tally, Violation};
use crate::facts::{Answer, Fact, Hold};
use crate::history::{Function, Header, Key, Refusal, Share};
use crate::measures::Completion;

#[derive(Default)]
struct Room {
    /// By process.
    writers: BTreeMap<u64, Grant>,
    readers: BTreeMap<u64, Reader>,
    waiting_writers: u64,
    /// When a writer last asked or stopped asking. A lock may hold readers back for its sake.
    writer_seen: Option<u64>,
}

struct Reader {
    grant: Grant,
    /// The line on which it asked, if it was a writer.
    downgrade: Option<u64>,
}

#[derive(Default)]
pub(crate) struct ReadWrite {
    is_recorded: bool,
    rooms: HashMap<Key, Room>,
    /// Processes that asked for a downgrade in the very instant of their grant, with the line.
    early_downgrades: HashMap<(u64, Key), u64>,
    shared: u64,
    shared_after_downgrade: u64,
    tally: Tally,
}

fn granted(grant: Grant, side: &str) -> Exhibit {
    Mark { line: grant.line, time: grant.granted, process: grant.process }
        .cite(format!("was granted the lock, to {side}"))
}

impl ReadWrite {
    pub(super) fn new(header: &Header) -> Self {
        Self { is_recorded: header.is_recorded(), ..Self::default() }
    }

    fn begin(&mut self, &Hold { ref key, grant, share, .. }: &Hold) {
        let downgrade = self.early_downgrades.remove(&(grant.process, key.clone()));
        self.admit(key, grant, share == Share::Read || downgrade.is_some(), downgrade);
    }

    fn admit(&mut self, key: &Key, grant: Grant, reads: bool, downgrade: Option<u64>) {
        let room = self.rooms.entry(key.clone()).or_default();
        let writer = room.writers.values().next().map(|writer| granted(*writer, "write"));
        let reader = || {
            room.readers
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
            self.shared += u64::from(!room.readers.is_empty());
            self.shared_after_downgrade +=
                u64::from(room.readers.values().any(|reader| reader.downgrade.is_some()));
            room.readers.insert(grant.process, Reader { grant, downgrade });
        } else {
            room.writers.insert(grant.process, grant);
        }
    }

    /// The process has been a writer all along.
    fn undo_downgrade(&mut self, key: &Key, &Answer { call, at, valid_grants, .. }: &Answer<'_>) {
        let readers = &mut self.rooms.entry(key.clone()).or_default().readers;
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

    fn judge_refusal(&mut self, key: &Key, &Answer { call, at, refusal, .. }: &Answer<'_>) {
        let room = self.rooms.entry(key.clone()).or_default();
        let no_writer_asked =
            room.waiting_writers == 0 && room.writer_seen.is_none_or(|seen| seen < call.at.time);
        // A former writer's own release may be late, and until then its lock is not open.
        let held_throughout =
            |reader: &&Reader| reader.downgrade.is_none() && reader.grant.granted < call.at.time;
        if (call.function, call.share, refusal)
            == (Function::Acquire, Share::Read, Some(Refusal::Busy))
            && no_writer_asked
            && call.keys.len() == 1
            && let Some(reader) = room.readers.values().find(held_throughout)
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
            Fact::Began(hold) => self.begin(hold),
            Fact::Ended(Hold { key, grant, .. }, _) => {
                if let Some(room) = self.rooms.get_mut(key) {
                    room.writers.remove(&grant.process);
                    room.readers.remove(&grant.process);
                }
            }
            Fact::Left { key, process } => {
                _ = self.early_downgrades.remove(&(process, key.clone()))
            }
            Fact::Invoked(call) => {
                for key in &call.keys {
                    let (room, process) =
                        (self.rooms.entry(key.clone()).or_default(), call.at.process);
                    room.waiting_writers +=
                        u64::from(call.is_waiter() && call.share == Share::Whole);
                    let is_downgrade = call.function == Function::Downgrade && call.nested;
                    if !is_downgrade || room.readers.contains_key(&process) {
                        continue;
                    }
                    let line = call.at.line;
                    if let Some(grant) = room.writers.remove(&process) {
                        room.readers.insert(process, Reader { grant, downgrade: Some(line) });
                    } else {
                        self.early_downgrades.insert((process, key.clone()), line);
                    }
                }
            }
            Fact::Completed(answer @ Answer { call, at, .. }) => {
                for key in &call.keys {
                    match (answer.completion, call.function) {
                        (Completion::Fail, Function::Downgrade) => self.undo_downgrade(key, answer),
                        (Completion::Fail, _) => self.judge_refusal(key, answer),
                        _ => {}
                    }
                    if let Some(room) = self
                        .rooms
                        .get_mut(key)
                        .filter(|_| call.is_waiter() && call.share == Share::Whole)
                    {
                        (room.waiting_writers, room.writer_seen) =
                            (room.waiting_writers - 1, Some(at.time));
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
