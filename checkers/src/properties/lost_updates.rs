//! Lost updates: each holder reads a plain counter at its `read` note, and stores one more than
//! that at its `write` note.
//!
//! The counter ends below the number of writes exactly if some write came between another's read
//! and write. Each such stale write is one violation. It keeps one counter for each key, and one
//! entry for each read that has not been followed by its write.

use foldhash::HashMap;

use super::Checker;
use crate::causes::{Incident, Span, What};
use crate::evidence::{Kind, Violation};
use crate::history::{ClientNote, EventRef, Key, KeyTable};
use crate::replay::{Fact, Holder};
use crate::tally::Tally;

/// A `write` note.
#[derive(Clone, Copy)]
pub(super) struct Write {
    pub(super) at: EventRef,
    pub(super) holder: Option<Holder>,
}

impl Write {
    fn running_hold(&self) -> Option<Holder> {
        self.holder.filter(Holder::is_running)
    }
}

/// The reads of one key that have not been followed by their writes.
#[derive(Default)]
struct OpenReads {
    count: u64,
    last_write: Option<Write>,
}

#[derive(Default)]
pub(crate) struct LostUpdates {
    /// Whether a fence stands before the counter. Only a repeated token gets a stale write past it.
    is_fenced: bool,
    counters: KeyTable<u64>,
    /// For each process and key, its read and the value that it got.
    reads: HashMap<(u64, Key), (EventRef, u64)>,
    open: HashMap<Key, OpenReads>,
    writes: u64,
    /// The sum of all the counters.
    total: u64,
    tally: Tally,
}

impl LostUpdates {
    pub(super) fn fenced() -> Self {
        Self { is_fenced: true, ..Self::default() }
    }

    pub(super) fn read(&mut self, key: &Key, at: EventRef) {
        if self.reads.insert((at.process, key.clone()), (at, self.counters.get(key))).is_none() {
            self.open.entry(key.clone()).or_default().count += 1;
        }
    }

    /// Forgets the process's read. Returns it, its value, and the last write since any open read.
    pub(super) fn close_read(
        &mut self,
        key: &Key,
        process: u64,
    ) -> Option<(EventRef, u64, Option<Write>)> {
        let (read, value) = self.reads.remove(&(process, key.clone()))?;
        let open = self.open.get_mut(key)?;
        open.count -= 1;
        let last_write = open.last_write;
        if open.count == 0 {
            self.open.remove(key);
        }
        Some((read, value, last_write))
    }

    /// A write without a read is no increment, and is ignored.
    pub(super) fn write(&mut self, key: &Key, write: Write) {
        let Some((read, value, last_write)) = self.close_read(key, write.at.process) else {
            return;
        };
        if let Some(rival) = last_write.filter(|rival| rival.at.line > read.line) {
            self.report(key.clone(), read, value, rival, write);
        }
        if let Some(open) = self.open.get_mut(key) {
            open.last_write = Some(write);
        }
        let replaced = std::mem::replace(self.counters.get_mut(key), value + 1);
        (self.writes, self.total) = (self.writes + 1, self.total - replaced + value + 1);
    }

    fn report(&mut self, key: Key, read: EventRef, value: u64, rival: Write, write: Write) {
        let kind = match rival.running_hold().zip(write.running_hold()) {
            Some((one, other)) if one.deadline.and(other.deadline).is_some() => Kind::TwoLeases,
            Some(_) => Kind::NoDeadline,
            None => Kind::Overran,
        };
        self.tally.add(kind, self.incident(&key, rival, write), move || {
            let cite = |write: Write, what: &str| match write.running_hold() {
                Some(_) => write.at.cite(what),
                None => write.at.cite(format!("{what}, though its hold had ended")),
            };
            let events = [
                read.cite(format!("read {value}")),
                cite(rival, "wrote"),
                cite(write, &format!("wrote {} over that", value + 1)),
            ];
            Violation::new(kind, &key, events)
        });
    }

    /// A lost update has the cause of the event behind it: a repeated token, two holds that
    /// overlapped, or a write after the end of its hold.
    fn incident(&self, Key { name: key, .. }: &Key, rival: Write, write: Write) -> Incident {
        let time = write.at.time;
        let end = |it: Holder| it.grant.ended.unwrap_or(u64::MAX);
        match (rival.holder, write.holder) {
            (Some(one), Some(other)) if self.is_fenced => {
                Incident::token(key, Some(one.grant), other.grant, time)
            }
            (Some(one), Some(other))
                if one.grant.granted.max(other.grant.granted) < end(one).min(end(other)) =>
            {
                Incident::two_holders(key, one, other, time)
            }
            (Some(one), Some(other)) => {
                let is_late = !one.is_running() && (other.is_running() || end(one) < end(other));
                let (holder, rival) = if is_late { (one, other) } else { (other, one) };
                let what = What::LateWrite { holder, rival: rival.grant.granted };
                Incident::new(key, Span::new(holder.grant.invoked, time), what)
            }
            _ => Incident::new(key, Span::new(time, time), What::Unexplainable),
        }
    }
}

impl Checker for LostUpdates {
    fn observe(&mut self, fact: &Fact<'_>) {
        match *fact {
            Fact::Noted { note: ClientNote::Read, key, at, .. } => self.read(key, at),
            Fact::Noted { note: ClientNote::Write, key, at, holder, .. } => {
                self.write(key, Write { at, holder: holder.copied() });
            }
            _ => {}
        }
    }

    fn tally(&mut self) -> &mut Tally {
        &mut self.tally
    }

    fn finish(mut self) -> Option<Tally> {
        self.tally.figures.extend([("writes", self.writes), ("lost", self.writes - self.total)]);
        (self.writes > 0).then_some(self.tally)
    }
}
