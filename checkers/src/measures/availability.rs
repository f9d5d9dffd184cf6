//! Time unavailable: for how long some client waited although nobody held any key it asked for.
//!
//! Such a wait counts if it ended in an error other than `busy`, or lasted long enough not to be
//! an ordinary hand-over. Waits that overlap count once. A data object is unavailable during
//! any operation that fails or is that slow.

use std::collections::BTreeMap;
use std::time::Duration;

use lockstorm_protocol::history::Deployment;

use super::outages::Outages;
use super::{LONGEST_HANDOVER, Stalls};
use crate::causes::Span;
use crate::history::{Completion, KeyTable, Refusal};
use crate::replay::{Fact, Response};

#[derive(Default)]
pub(crate) struct Availability {
    keys: KeyTable<KeyState>,
    /// Disjoint intervals, from start to end.
    outages: BTreeMap<u64, u64>,
    deployment: Deployment,
    by_worker: Outages,
}

#[derive(Clone, Copy, Default)]
struct KeyState {
    holders: u64,
    free_since: u64,
}

impl Availability {
    pub(crate) fn new(deployment: Option<Deployment>) -> Self {
        Self { deployment: deployment.unwrap_or_default(), ..Self::default() }
    }

    pub(crate) fn observe(&mut self, fact: &Fact<'_>) {
        match *fact {
            Fact::HoldBegan(hold) => self.keys.get_mut(&hold.key).holders += 1,
            Fact::HoldEnded(hold, time) => {
                let key = self.keys.get_mut(&hold.key);
                (key.holders, key.free_since) = (key.holders - 1, time);
            }
            Fact::Completed(&Response { call, at, completion, refusal, .. })
                if call.is_waiter() =>
            {
                let (time, busy) = (at.time, refusal == Some(Refusal::Busy));
                let states = call.keys.iter().map(|key| self.keys.get(key));
                let free_since =
                    states.map(|key| if key.holders > 0 { time } else { key.free_since });
                let start = free_since.fold(call.at.time, u64::max);
                let errored = completion != Completion::Ok && !busy;
                let is_in_vain = time - start >= LONGEST_HANDOVER || (errored && time > start);
                self.add(at.process, is_in_vain.then_some(start), time, completion);
            }
            Fact::ObjectOp(op) => {
                let (start, end) = (op.invoked.time, op.completed.time);
                let overdue = (end - start).saturating_sub(op.wait.unwrap_or(0));
                let is_in_vain = overdue >= LONGEST_HANDOVER || (!op.is_ok() && end > start);
                self.add(op.invoked.process, is_in_vain.then_some(start), end, op.completion);
            }
            _ => {}
        }
    }

    fn add(&mut self, process: u64, in_vain: Option<u64>, end: u64, completion: Completion) {
        if let Some(start) = in_vain {
            self.add_outage(start, end);
        }
        if let Some(worker) = self.deployment.worker_index(process) {
            self.by_worker.add(worker, in_vain, end, completion == Completion::Ok);
        }
    }

    /// Ends come in order, so only the last intervals can touch a new one.
    fn add_outage(&mut self, mut start: u64, end: u64) {
        while let Some(last) = self.outages.last_entry().filter(|last| *last.get() >= start) {
            start = start.min(last.remove_entry().0);
        }
        self.outages.insert(start, end);
    }

    /// Also returns each worker's outage.
    pub(crate) fn finish(self, stalls: &Stalls) -> (Duration, BTreeMap<u64, Duration>) {
        let outages = self.outages.iter().map(|(&start, &end)| Span::new(start, end));
        let total = outages.map(|it| it.length() - stalls.within(it)).sum();
        (Duration::from_nanos(total), self.by_worker.finish(stalls))
    }
}
