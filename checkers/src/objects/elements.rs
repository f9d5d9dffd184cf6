//! Traces what was read back to the operation that wrote it.

use foldhash::HashMap;

use super::Case;
use crate::deeds::Deed;
use crate::evidence::Kind;
use crate::measures::Completion;

pub(super) struct Origins<'a>(HashMap<i64, &'a Deed>);

impl<'a> Origins<'a> {
    /// `None`, and a doubt, if one value may have been written twice.
    pub(super) fn of(case: &mut Case<'a>, writes: &'static [&str]) -> Option<Self> {
        let mut origins = HashMap::default();
        for write in
            case.all(writes).filter(|it| it.completion != Completion::Fail && it.result != false)
        {
            if let Some(value) = write.element()
                && origins.insert(value, write).is_some()
            {
                case.doubt(format_args!(
                    "was given {value} twice, and only distinct values can be traced"
                ));
                return None;
            }
        }
        Some(Self(origins))
    }

    pub(super) fn get(&self, value: i64) -> Option<&'a Deed> {
        self.0.get(&value).copied()
    }

    /// For each value, the first operation to show that it had been written: its write's success,
    /// or one of `sightings`.
    pub(super) fn confirmations(
        &self,
        sightings: impl Iterator<Item = (i64, &'a Deed)>,
    ) -> HashMap<i64, &'a Deed> {
        let writes = self.0.iter().map(|(value, write)| (*value, *write));
        let mut firsts = HashMap::from_iter(writes.filter(|(_, write)| write.is_ok()));
        for (value, seer) in sightings {
            if self.get(value).is_some_and(|write| write.invoked.time <= seer.completed.time) {
                let first = firsts.entry(value).or_insert(seer);
                *first = std::cmp::min_by_key(*first, seer, |deed| deed.completed.time);
            }
        }
        firsts
    }

    /// Accuses `read` if nobody had offered `value` by its end.
    pub(super) fn trace(&self, case: &mut Case<'a>, value: i64, read: &Deed) -> Option<&'a Deed> {
        let origin = self.get(value).filter(|origin| origin.invoked.time <= read.completed.time);
        if origin.is_none() {
            case.accuse(Kind::Unexpected, [read]);
        }
        origin
    }
}
