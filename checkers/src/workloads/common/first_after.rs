//! Finds the first interval to end, among those that began after a given operation.

use crate::replay::ObjectOp;

/// Sorted by start time. Each entry has the earliest completion from there on.
pub(crate) struct FirstAfter<'a>(Vec<(u64, &'a ObjectOp)>);

impl<'a> FirstAfter<'a> {
    /// Each interval is given by its first operation and its last.
    pub(crate) fn new(intervals: impl IntoIterator<Item = (&'a ObjectOp, &'a ObjectOp)>) -> Self {
        let mut intervals =
            Vec::from_iter(intervals.into_iter().map(|(first, last)| (first.invoked.time, last)));
        intervals.sort_by_key(|(began, last)| (*began, last.completed.line));
        for index in (1..intervals.len()).rev() {
            if intervals[index].1.completed.time < intervals[index - 1].1.completed.time {
                intervals[index - 1].1 = intervals[index].1;
            }
        }
        Self(intervals)
    }

    /// With no `op`, it returns the first of all to end.
    pub(crate) fn after(&self, op: Option<&ObjectOp>) -> Option<&'a ObjectOp> {
        let ended = op.map(|op| op.completed.time);
        let later = self.0.partition_point(|(began, _)| Some(*began) <= ended);
        self.0.get(later).map(|(_, last)| *last)
    }
}
