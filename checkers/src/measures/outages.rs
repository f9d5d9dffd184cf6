//! Each worker's outage: for how long it was granted nothing, although it asked for a free lock.
//!
//! An outage runs from the first such wait after a grant to the last before the next grant. So the
//! pauses between calls that fail at once count too, and one stuck key among many does not.

use std::collections::BTreeMap;
use std::time::Duration;

use super::{LONGEST_HANDOVER, Stalls};
use crate::causes::Span;

#[derive(Default)]
pub(super) struct Outages(BTreeMap<u64, Worker>);

#[derive(Default)]
struct Worker {
    last_grant: u64,
    open: Option<Span>,
    closed: Vec<Span>,
}

impl Worker {
    fn close(&mut self) {
        self.closed.extend(self.open.take().filter(|it| it.length() >= LONGEST_HANDOVER));
    }
}

impl Outages {
    /// Takes a call that ended at `time`, and since when it had waited in vain, if it had.
    pub(super) fn add(&mut self, worker: u64, in_vain: Option<u64>, time: u64, is_granted: bool) {
        let worker = self.0.entry(worker).or_default();
        if let Some(start) = in_vain {
            let start = worker.open.map_or(start, |open| open.from.min(start));
            worker.open = Some(Span::new(start.max(worker.last_grant), time));
        }
        if is_granted {
            worker.close();
            worker.last_grant = time;
        }
    }

    pub(super) fn finish(self, stalls: &Stalls) -> BTreeMap<u64, Duration> {
        let total = |(index, mut worker): (u64, Worker)| {
            worker.close();
            let lengths = worker.closed.iter().map(|it| it.length() - stalls.within(*it));
            (index, Duration::from_nanos(lengths.sum()))
        };
        self.0.into_iter().map(total).collect()
    }
}
