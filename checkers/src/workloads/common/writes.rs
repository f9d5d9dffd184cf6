//! Traces what was read back to the operation that wrote it.

use foldhash::HashMap;

use super::per_key::KeyHistory;
use crate::evidence::Kind;
use crate::history::Completion;
use crate::replay::ObjectOp;

pub(crate) struct Writes<'a>(HashMap<i64, &'a ObjectOp>);

impl<'a> Writes<'a> {
    /// Returns `None`, and records a doubt, if one value may have been written twice.
    pub(crate) fn of(object: &mut KeyHistory<'a>, names: &'static [&str]) -> Option<Self> {
        let mut writes = HashMap::default();
        for write in
            object.all(names).filter(|it| it.completion != Completion::Fail && it.result != false)
        {
            if let Some(value) = write.element()
                && writes.insert(value, write).is_some()
            {
                object.doubt(format_args!(
                    "was given {value} twice, and only distinct values can be traced"
                ));
                return None;
            }
        }
        Some(Self(writes))
    }

    pub(crate) fn get(&self, value: i64) -> Option<&'a ObjectOp> {
        self.0.get(&value).copied()
    }

    /// For each value, the first operation to show that it had been written: its write's success,
    /// or one of `reads`.
    pub(crate) fn confirmations(
        &self,
        reads: impl Iterator<Item = (i64, &'a ObjectOp)>,
    ) -> HashMap<i64, &'a ObjectOp> {
        let writes = self.0.iter().map(|(value, write)| (*value, *write));
        let mut firsts = HashMap::from_iter(writes.filter(|(_, write)| write.is_ok()));
        for (value, read) in reads {
            if self.get(value).is_some_and(|write| write.invoked.time <= read.completed.time) {
                let first = firsts.entry(value).or_insert(read);
                *first = std::cmp::min_by_key(*first, read, |op| op.completed.time);
            }
        }
        firsts
    }

    /// Reports `read` if no write of `value` had been invoked by the time that it completed.
    pub(crate) fn trace(
        &self,
        object: &mut KeyHistory<'a>,
        value: i64,
        read: &ObjectOp,
    ) -> Option<&'a ObjectOp> {
        let origin = self.get(value).filter(|origin| origin.invoked.time <= read.completed.time);
        if origin.is_none() {
            object.report(Kind::Unexpected, [read]);
        }
        origin
    }
}
