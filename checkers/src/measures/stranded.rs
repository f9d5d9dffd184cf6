//! For how long clients waited for a stranded lease: one that stayed in Redis with no holder.
//!
//! A release that fails or hangs, or an acquire with an unknown outcome, can leave a lease on its server. So
//! can a failover, on the new primary, for a key that was in use when the fault began. A wait counts
//! if nobody held the key, and such a server refused it, or granted it just as that lease ran out.

use std::time::Duration;

use lockstorm_protocol::history::Role;

use super::LONGEST_HANDOVER;
use crate::history::{
    ClientNote, Completion, Header, Key, KeyTable, NodeSet, Note, Operation, Refusal,
};
use crate::replay::{Fact, Response};

#[derive(Clone, Copy, Default)]
struct KeyState {
    holders: u32,
    calls: u32,
    free_since: u64,
    /// Those of its last grant.
    servers: NodeSet,
    /// When a lease that may be left on those servers ends.
    left_until: u64,
    left_on: NodeSet,
    /// The number of the latest fault that it knows of, and whether it was in use when that began.
    fault: u32,
    was_in_use: bool,
}

#[derive(Default)]
pub(crate) struct Stranded {
    lease: u64,
    keys: KeyTable<KeyState>,
    faults: u32,
    fault_start: u64,
    /// Whether a replica was promoted since the latest fault began.
    has_failed_over: bool,
    total: u64,
    counted_until: u64,
}

impl Stranded {
    pub(crate) fn new(header: &Header) -> Self {
        Self { lease: header.params.lease.unwrap_or(0), ..Self::default() }
    }

    pub(crate) fn observe(&mut self, fact: &Fact<'_>) {
        match *fact {
            _ if self.lease == 0 => {}
            Fact::Harness(note) => match &note.parsed {
                Some(Note::Start(_)) => {
                    (self.fault_start, self.has_failed_over) = (note.time, false);
                    self.faults = self.faults.wrapping_add(1);
                }
                Some(Note::Role(it)) if it.role == Role::Primary && it.was.is_some() => {
                    self.has_failed_over = true;
                }
                _ => {}
            },
            Fact::Invoked(call) => {
                for key in call.keys.iter() {
                    self.key(key).calls += 1;
                    if call.operation() == Operation::Release {
                        self.leave(key, call.at.time);
                    }
                }
            }
            Fact::HoldBegan(hold) => {
                // A server that grants has no other lease on the key.
                let (has_failed_over, servers) = (self.has_failed_over, hold.grant.servers);
                let key = self.key(&hold.key);
                if key.left_on.or_all() & servers.or_all() != 0 {
                    key.left_until = 0;
                }
                key.was_in_use &= !has_failed_over || servers == key.servers;
                (key.holders, key.servers) = (key.holders + 1, servers);
            }
            Fact::HoldEnded(hold, time) => {
                let key = self.key(&hold.key);
                (key.holders, key.free_since) = (key.holders - 1, time);
            }
            Fact::Noted { note: ClientNote::Lost, key, at, .. } => self.leave(key, at.time),
            Fact::Completed(response) => self.complete(response),
            _ => {}
        }
    }

    /// Nothing has happened to a key between the start of a fault and its first use after that.
    fn key(&mut self, key: &Key) -> &mut KeyState {
        let key = self.keys.get_mut(key);
        if key.fault != self.faults {
            (key.fault, key.was_in_use) = (self.faults, key.holders + key.calls > 0);
        }
        key
    }

    fn leave(&mut self, key: &Key, time: u64) {
        let until = time.saturating_add(self.lease);
        let key = self.key(key);
        (key.left_until, key.left_on) = (until, key.servers);
    }

    fn complete(&mut self, response: &Response<'_>) {
        let &Response { call, at, completion, refusal, .. } = response;
        let has_released = call.operation() == Operation::Release
            && (completion == Completion::Ok || refusal.is_some());
        for key in call.keys.iter() {
            let state = self.key(key);
            state.calls = state.calls.saturating_sub(1);
            if has_released {
                state.left_until = 0;
            } else if completion == Completion::Info {
                self.leave(key, at.time);
            }
        }
        if call.is_waiter() && at.time - call.at.time >= LONGEST_HANDOVER {
            self.count(response);
        }
    }

    fn count(&mut self, &Response { call, at, completion, refusal, servers, .. }: &Response<'_>) {
        let (mut start, mut until) = (call.at.time, 0);
        for key in call.keys.iter().map(|key| self.keys.get(key)) {
            start = start.max(if key.holders > 0 { at.time } else { key.free_since });
            if key.left_on.or_all() & servers.map_or(u64::MAX, |it| it.0) != 0 {
                until = until.max(key.left_until);
            }
            if key.was_in_use && self.has_failed_over && servers != Some(NodeSet::default()) {
                until = until.max(self.fault_start.saturating_add(self.lease));
            }
        }
        // A lease is renewed after a third of its time, so it can end that much sooner.
        let ended_with_the_lease = completion == Completion::Ok
            && at.time.abs_diff(until) <= self.lease / 3
            && call.wait.is_some_and(|wait| at.time - call.at.time <= wait);
        let end = at.time.min(until);
        let is_refused = refusal == Some(Refusal::Busy);
        if (is_refused || ended_with_the_lease) && end.saturating_sub(start) >= LONGEST_HANDOVER {
            self.total += end.saturating_sub(start.max(self.counted_until));
            self.counted_until = self.counted_until.max(end);
        }
    }

    pub(crate) fn finish(self) -> Duration {
        Duration::from_nanos(self.total)
    }
}
