//! Lost updates: each holder reads a plain counter at its `read` note, and stores one more than
//! that at its `write` note.
//!
//! The counter ends below the number of writes exactly if some write came between another's read
//! and write. Each such stale write is one violation. It keeps one counter for each key, and one
//! entry for each read that has not been followed by its write.

use foldhash::HashMap;

use super::Checker;
use crate::evidence::{Kind, Mark, Tally, Violation};
use crate::facts::{Fact, Standing};
use crate::history::{Header, Key, Note};

/// A `read` or `write` note.
#[derive(Clone, Copy)]
pub(super) struct Access {
    pub(super) at: Mark,
    pub(super) standing: Standing,
}

#[derive(Default)]
struct Counter {
    value: u64,
    writes: u64,
    last_write: Option<Access>,
}

struct Reading {
    at: Mark,
    value: u64,
    writes: u64,
}

#[derive(Default)]
pub(super) struct LostUpdates {
    counters: HashMap<Key, Counter>,
    readings: HashMap<(u64, Key), Reading>,
    tally: Tally,
}

impl LostUpdates {
    pub(super) fn new(_: &Header) -> Self {
        Self::default()
    }

    pub(super) fn read(&mut self, key: &Key, at: Mark) {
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
    let kind = match [rival.standing, write.standing] {
        [Standing::Holding(Some(_)), Standing::Holding(Some(_))] => Kind::TwoLeases,
        [Standing::Holding(_), Standing::Holding(_)] => Kind::NoDeadline,
        _ => Kind::Overran,
    };
    let cite = |access: Access, deed: &str| match access.standing {
        Standing::Outside => access.at.cite(format!("{deed}, though its hold had ended")),
        Standing::Holding(_) => access.at.cite(deed),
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
            Fact::Noted { note: Note::Read, key, at, .. } => self.read(key, at),
            Fact::Noted { note: Note::Write, key, at, standing, .. } => {
                self.write(key, Access { at, standing });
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
