//! Lost updates: each holder reads a plain counter at its `read` note, and stores one more than
//! that at its `write` note.
//!
//! The counter ends below the number of writes exactly if some write came between another's read
//! and write. Each such stale write is one violation. It keeps one counter for each key, and one
//! entry for each read that has not been followed by its write.

use foldhash::HashMap;

use super::Checker;
use crate::evidence::{Kind, Violation};
use crate::history::{ClientNote, EventRef, Header, Key};
use crate::replay::{Fact, HoldStatus};
use crate::tally::Tally;

/// A `read` or `write` note.
#[derive(Clone, Copy)]
pub(super) struct Access {
    pub(super) at: EventRef,
    pub(super) status: HoldStatus,
}

#[derive(Default)]
struct Counter {
    value: u64,
    writes: u64,
    last_write: Option<Access>,
}

struct Reading {
    at: EventRef,
    value: u64,
    writes: u64,
}

#[derive(Default)]
pub(crate) struct LostUpdates {
    counters: HashMap<Key, Counter>,
    readings: HashMap<(u64, Key), Reading>,
    tally: Tally,
}

impl LostUpdates {
    pub(crate) fn new(_: &Header) -> Self {
        Self::default()
    }

    pub(super) fn read(&mut self, key: &Key, at: EventRef) {
        let (value, writes) = self.counters.get(key).map_or((0, 0), |it| (it.value, it.writes));
        self.readings.insert((at.process, key.clone()), Reading { at, value, writes });
    }

    pub(super) fn forget_read(&mut self, key: &Key, process: u64) {
        self.readings.remove(&(process, key.clone()));
    }

    /// A write without a read is no increment, and is passed over.
    pub(super) fn write(&mut self, key: &Key, write: Access) {
        let Some(read) = self.readings.remove(&(write.at.process, key.clone())) else { return };
        let counter = self.counters.entry(key.clone()).or_default();
        if let Some(rival) = counter.last_write.filter(|_| counter.writes != read.writes) {
            self.tally.add(|| stale_write(key, &read, rival, write));
        }
        let (value, writes) = (read.value + 1, counter.writes + 1);
        *counter = Counter { value, writes, last_write: Some(write) };
    }
}

fn stale_write(key: &Key, read: &Reading, rival: Access, write: Access) -> Violation {
    let kind = match [rival.status, write.status] {
        [HoldStatus::Holding(Some(_)), HoldStatus::Holding(Some(_))] => Kind::TwoLeases,
        [HoldStatus::Holding(_), HoldStatus::Holding(_)] => Kind::NoDeadline,
        _ => Kind::Overran,
    };
    let cite = |access: Access, what: &str| match access.status {
        HoldStatus::Outside => access.at.cite(format!("{what}, though its hold had ended")),
        HoldStatus::Holding(_) => access.at.cite(what),
    };
    let events = [
        read.at.cite(format!("read {}", read.value)),
        cite(rival, "wrote"),
        cite(write, &format!("wrote {} over that", read.value + 1)),
    ];
    Violation::new(kind, key, events)
}

impl Checker for LostUpdates {
    fn observe(&mut self, fact: &Fact<'_>) {
        match *fact {
            Fact::Noted { note: ClientNote::Read, key, at, .. } => self.read(key, at),
            Fact::Noted { note: ClientNote::Write, key, at, status, .. } => {
                self.write(key, Access { at, status });
            }
            _ => {}
        }
    }

    fn finish(mut self) -> Option<Tally> {
        let total = |of: fn(&Counter) -> u64| self.counters.values().map(of).sum::<u64>();
        let writes = total(|counter| counter.writes);
        let lost = writes - total(|counter| counter.value);
        self.tally.figures.extend([("writes", writes), ("lost", lost)]);
        (writes > 0).then_some(self.tally)
    }
}
