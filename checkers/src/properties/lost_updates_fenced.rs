//! Lost updates in a fenced store: the plain counter, behind a gate that refuses any token below
//! the highest that has read or written. A refused write is no loss, since its client is told.
//!
//! That gate lets two holders of one token through. A strict store does not: it admits a new owner
//! only with a greater token, and so cannot lose an update. Its refusals are counted, as its price.

use foldhash::HashMap;

use super::Checker;
use super::lost_updates::{Access, LostUpdates};
use crate::evidence::Tally;
use crate::facts::Fact;
use crate::history::{Header, Key, Note};

#[derive(Default)]
struct Gate {
    highest: u64,
    /// The strict store's token and process.
    owner: Option<(u64, u64)>,
}

#[derive(Default)]
pub(super) struct LostUpdatesFenced {
    store: LostUpdates,
    gates: HashMap<Key, Gate>,
    refused: u64,
    strict_refused: u64,
}

impl LostUpdatesFenced {
    pub(super) fn new(_: &Header) -> Self {
        Self::default()
    }
}

impl Checker for LostUpdatesFenced {
    fn observe(&mut self, fact: &Fact<'_>) {
        let Fact::Noted { note: note @ (Note::Read | Note::Write), key, token, at, standing } =
            *fact
        else {
            return;
        };
        let Some(token) = token else { return };
        let gate = self.gates.entry(key.clone()).or_default();
        let passes = token >= gate.highest;
        gate.highest = gate.highest.max(token);
        match (note, passes) {
            (_, false) => self.store.forget_read(key, at.process),
            (Note::Read, true) => self.store.read(key, at),
            (_, true) => self.store.write(key, Access { at, standing }),
        }
        if note == Note::Write {
            self.refused += u64::from(!passes);
            self.strict_refused += u64::from(gate.owner != Some((token, at.process)));
        } else if gate.owner.is_none_or(|(registered, _)| token > registered) {
            gate.owner = Some((token, at.process));
        }
    }

    fn finish(self) -> Option<Tally> {
        let is_in_use = self.refused > 0 && self.gates.values().any(|gate| gate.owner.is_some());
        let mut tally = self.store.finish().or_else(|| is_in_use.then(Tally::default))?;
        tally.figures.extend([("refused", self.refused), ("strict_refused", self.strict_refused)]);
        Some(tally)
    }
}
