//! Lost updates in a fenced store: the plain counter, behind a fence that refuses any token below
//! the highest that has read or written. A refused write is no loss, since its client is told.
//!
//! That fence lets two holders of one token through. A strict store does not: it admits a new owner
//! only with a greater token, and so cannot lose an update. Its refusals are counted, as its price.

use super::Checker;
use super::lost_updates::{LostUpdates, Write};
use crate::history::{ClientNote, KeyTable};
use crate::replay::Fact;
use crate::tally::Tally;

#[derive(Clone, Copy, Default)]
struct Fence {
    highest: u64,
    /// The strict store's token and process.
    owner: Option<(u64, u64)>,
}

#[derive(Default)]
pub(crate) struct LostUpdatesFenced {
    store: LostUpdates,
    fences: KeyTable<Fence>,
    was_read: bool,
    refused: u64,
    strict_refused: u64,
}

impl LostUpdatesFenced {
    pub(crate) fn new() -> Self {
        Self { store: LostUpdates::fenced(), ..Self::default() }
    }
}

impl Checker for LostUpdatesFenced {
    fn observe(&mut self, fact: &Fact<'_>) {
        let Fact::Noted {
            note: note @ (ClientNote::Read | ClientNote::Write),
            key,
            token,
            at,
            holder,
            ..
        } = *fact
        else {
            return;
        };
        let Some(token) = token else { return };
        let fence = self.fences.get_mut(key);
        let passes = token >= fence.highest;
        fence.highest = fence.highest.max(token);
        match (note, passes) {
            (_, false) => _ = self.store.close_read(key, at.process),
            (ClientNote::Read, true) => self.store.read(key, at),
            (_, true) => self.store.write(key, Write { at, holder: holder.copied() }),
        }
        if note == ClientNote::Write {
            self.refused += u64::from(!passes);
            self.strict_refused += u64::from(fence.owner != Some((token, at.process)));
        } else if fence.owner.is_none_or(|(registered, _)| token > registered) {
            (fence.owner, self.was_read) = (Some((token, at.process)), true);
        }
    }

    fn tally(&mut self) -> &mut Tally {
        self.store.tally()
    }

    fn finish(self) -> Option<Tally> {
        let is_in_use = self.refused > 0 && self.was_read;
        let mut tally = self.store.finish().or_else(|| is_in_use.then(Tally::default))?;
        tally.figures.extend([("refused", self.refused), ("strict_refused", self.strict_refused)]);
        Some(tally)
    }
}
