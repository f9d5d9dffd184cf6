//! Liveness: clients do not wait longer than the bound for keys that are known to be free.
//!
//! A key is known to be free once its last holder's release is `ok`, or a lease after that hold
//! ended; and a lease after any unknown outcome, cancel, role change or healed fault that could
//! have stranded it. A client gives up long before the bound, so the waits for one set of keys add
//! up until one of those keys is granted. Overlapping waits count once, and stalls not at all.
//! An acquire with an unknown outcome may have taken the key at any time since its invocation.
//! Each such interval is one violation. Memory follows the keys that are waited for or in doubt.

use std::collections::{BTreeMap, VecDeque};

use foldhash::HashMap;

use super::Checker;
use super::fault_windows::{FaultWindows, STALL_NOTICE};
use crate::evidence::{Kind, Violation};
use crate::history::{
    ClientNote, Completion, EventRef, Function, HarnessNote, Header, Key, Keys, Note,
};
use crate::replay::{Call, Fact, HoldStatus, Response};
use crate::tally::Tally;

#[derive(Default)]
struct KeyState {
    holders: u64,
    last_holder: Option<u64>,
    /// When the last hold is gone from Redis at the latest.
    expires: u64,
    doubted_until: u64,
    /// The sets of keys with an interval that include this one.
    wanted_in: Vec<Keys>,
}

/// The waiting for one set of keys, since any of them last changed.
#[derive(Default)]
struct WaitInterval {
    waiters: u64,
    counted_until: u64,
    latest_invocation: Option<EventRef>,
    wait: Option<Wait>,
}

#[derive(Clone, Copy)]
struct Wait {
    total: u64,
    first: EventRef,
    last: EventRef,
    end: u64,
}

impl Wait {
    fn excuse_from(&mut self, time: u64) {
        self.total = self.total.saturating_sub(self.end.saturating_sub(time));
        self.end = self.end.min(time);
    }
}

struct Candidate {
    set: Keys,
    wait: Wait,
    since: u64,
}

#[derive(Default)]
pub(crate) struct Liveness {
    /// `None` if the header lacks it, or the lease.
    bound: Option<u64>,
    lease: u64,
    /// How long a stranded key, or a dead waiter after it, can stand in the way.
    stranded_for: u64,
    faults: FaultWindows,
    all_doubted_until: u64,
    keys: HashMap<Key, KeyState>,
    intervals: HashMap<Keys, WaitInterval>,
    /// The acquires under way, by line: when each was invoked, and on which keys.
    open: BTreeMap<u64, (u64, Keys)>,
    /// These are violations unless a stall is noted or an acquire under way ends unknown.
    candidates: VecDeque<Candidate>,
    tally: Tally,
}

impl Liveness {
    pub(crate) fn new(header: &Header) -> Self {
        let (params, faults) = (&header.params, FaultWindows::new(header));
        let (bound, lease) = (params.lease.and(params.liveness_bound), params.lease.unwrap_or(0));
        let stranded_for = lease.saturating_add(params.waiter_timeout);
        Self { bound, lease, stranded_for, faults, ..Self::default() }
    }

    fn state(&mut self, key: &Key) -> &mut KeyState {
        self.keys.entry(key.clone()).or_default()
    }

    /// Adds the time up to `now` in which somebody waited for `set` although it was free.
    fn count(&mut self, set: &Keys, now: u64) -> Option<&mut WaitInterval> {
        let interval = self.intervals.get_mut(set)?;
        let since = std::mem::replace(&mut interval.counted_until, now);
        let (1.., Some(calm_since), Some(last)) =
            (interval.waiters, self.faults.calm_since(), interval.latest_invocation)
        else {
            return Some(interval);
        };
        let free_from =
            set.iter().filter_map(|key| self.keys.get(key)).map(|key| match key.holders {
                0 => key.expires.max(key.doubted_until),
                _ => u64::MAX,
            });
        let start = free_from.fold(since.max(calm_since).max(self.all_doubted_until), u64::max);
        if start < now {
            let wait = interval.wait.get_or_insert(Wait { total: 0, first: last, last, end: now });
            *wait = Wait { total: wait.total + (now - start), last, end: now, ..*wait };
        }
        Some(interval)
    }

    fn end_interval(&mut self, set: &Keys, now: u64) {
        let Some(interval) = self.count(set, now) else { return };
        let (wait, is_idle) = (interval.wait.take(), interval.waiters == 0);
        if let Some(wait) = wait.filter(|wait| Some(wait.total) > self.bound) {
            self.candidates.push_back(Candidate { set: set.clone(), wait, since: now });
        }
        if is_idle {
            self.intervals.remove(set);
            set.iter().for_each(|key| self.state(key).wanted_in.retain(|other| other != set));
        }
    }

    /// Ends the intervals that involve `key`, before anything changes what is known of it.
    fn before_change(&mut self, key: &Key, now: u64) -> &mut KeyState {
        let mut index = self.state(key).wanted_in.len();
        while index > 0 {
            index -= 1;
            let set = self.state(key).wanted_in[index].clone();
            self.end_interval(&set, now);
        }
        if !self.candidates.is_empty() {
            let oldest = self.open.values().next().map_or(now, |(invoked, _)| *invoked);
            self.confirm(oldest.min(now.saturating_sub(STALL_NOTICE)));
        }
        self.state(key)
    }

    fn doubt(&mut self, key: &Key, now: u64) {
        let until = now.saturating_add(self.stranded_for);
        self.before_change(key, now).doubted_until = until;
    }

    fn arrive(&mut self, call: &Call) {
        let set = sorted(&call.keys);
        if self.count(&set, call.at.time).is_none() {
            set.iter().for_each(|key| self.state(key).wanted_in.push(set.clone()));
        }
        self.open.insert(call.at.line, (call.at.time, set.clone()));
        let interval = self.intervals.entry(set).or_default();
        interval.waiters += 1;
        (interval.counted_until, interval.latest_invocation) = (call.at.time, Some(call.at));
    }

    fn complete(&mut self, &Response { call, at, completion, .. }: &Response<'_>) {
        if call.is_waiter() {
            let set = sorted(&call.keys);
            if let Some(interval) = self.count(&set, at.time) {
                interval.waiters -= 1;
                if interval.wait.is_none() && interval.waiters == 0 {
                    self.end_interval(&set, at.time);
                }
            }
        }
        for key in &call.keys {
            match (completion, call.function) {
                (Completion::Info, _) => self.doubt(key, at.time),
                (Completion::Ok, Function::Release) if !call.nested => self.free(key, at),
                _ => {}
            }
        }
        if self.open.remove(&call.at.line).is_some() && completion == Completion::Info {
            self.excuse(&call.keys, call.at.time);
        }
    }

    fn excuse(&mut self, keys: &Keys, from: u64) {
        let recent =
            self.candidates.iter_mut().rev().take_while(|candidate| candidate.since > from);
        for candidate in
            recent.filter(|candidate| candidate.set.iter().any(|key| keys.contains(key)))
        {
            candidate.wait.excuse_from(from);
        }
    }

    fn free(&mut self, key: &Key, at: EventRef) {
        let Some(state) = self.keys.get_mut(key) else { return };
        if state.last_holder.take_if(|holder| *holder == at.process).is_some() {
            state.expires = state.expires.min(at.time);
            if state.holders == 0 && state.wanted_in.is_empty() && state.doubted_until <= at.time {
                self.keys.remove(key);
            }
        }
    }

    fn harness(&mut self, note: &HarnessNote) {
        let stall = match note.parsed {
            Some(Note::Stall { duration }) => Some(duration),
            _ => None,
        };
        if stall.is_none() && !FaultWindows::changes_at(note) {
            return;
        }
        let sets = self.sets();
        sets.iter().for_each(|set| _ = self.count(set, note.time));
        if let Some(stall) = stall {
            let open = self.intervals.values_mut().filter_map(|interval| interval.wait.as_mut());
            for wait in open.chain(self.candidates.iter_mut().map(|it| &mut it.wait)) {
                if wait.end >= note.time.saturating_sub(stall) {
                    wait.total = wait.total.saturating_sub(stall);
                }
            }
        } else {
            self.faults.observe(note);
            sets.iter().for_each(|set| self.end_interval(set, note.time));
            if self.faults.may_have_stranded() {
                self.all_doubted_until = note.time.saturating_add(self.stranded_for);
            }
        }
    }

    /// In a fixed order, so that the evidence is the same in every check.
    fn sets(&self) -> Vec<Keys> {
        let mut sets = Vec::from_iter(self.intervals.keys().cloned());
        sets.sort();
        sets
    }

    fn is_too_long(&self, candidate: &Candidate) -> bool {
        Some(candidate.wait.total) > self.bound
    }

    fn confirm(&mut self, ended_by: u64) {
        while self.candidates.front().is_some_and(|candidate| candidate.wait.end <= ended_by) {
            if let Some(candidate) = self.candidates.pop_front().filter(|it| self.is_too_long(it)) {
                self.tally.add(|| stuck(&candidate.set, candidate.wait));
            }
        }
    }
}

fn sorted(keys: &Keys) -> Keys {
    let mut set = keys.clone();
    set.sort_unstable();
    set
}

fn stuck(set: &Keys, Wait { total, first, last, .. }: Wait) -> Violation {
    let again = (last.line != first.line).then(|| last.cite("asked, with no grant in between"));
    let events = [first.cite("asked for the lock")].into_iter().chain(again);
    Violation { waited: Some(total), ..Violation::new(Kind::Stuck, &set.join(","), events) }
}

impl Checker for Liveness {
    fn observe(&mut self, fact: &Fact<'_>) {
        if self.bound.is_none() {
            return;
        }
        let lease = self.lease;
        match *fact {
            Fact::Invoked(call) if call.is_waiter() => self.arrive(call),
            Fact::Completed(response) => self.complete(response),
            Fact::Acquired { key, grant, .. } => {
                let state = self.before_change(key, grant.granted);
                state.last_holder = Some(grant.process);
                state.expires = grant.granted.saturating_add(lease);
            }
            Fact::HoldBegan(hold) => self.state(&hold.key).holders += 1,
            Fact::HoldEnded(hold, time) => {
                let state = self.state(&hold.key);
                state.holders -= 1;
                state.expires = time.saturating_add(lease);
            }
            // A renewal that comes too late for its hold has still renewed the key.
            Fact::Noted {
                note: ClientNote::Renew, status: HoldStatus::Outside, key, at, ..
            }
            | Fact::Noted { note: ClientNote::Cancel, key, at, .. } => self.doubt(key, at.time),
            Fact::Harness(note) => self.harness(note),
            Fact::HistoryEnded(time) => {
                self.sets().iter().for_each(|set| self.end_interval(set, time))
            }
            _ => {}
        }
    }

    fn finish(mut self) -> Option<Tally> {
        self.tally.doubt = self.faults.doubt();
        if self.candidates.iter().any(|candidate| self.is_too_long(candidate)) {
            let doubt = "clients were kept waiting, perhaps by an acquire that never completed";
            self.tally.doubt = Some(doubt.to_owned());
        }
        for (invoked, keys) in std::mem::take(&mut self.open).into_values() {
            self.excuse(&keys, invoked);
        }
        self.confirm(u64::MAX);
        self.bound.map(|_| self.tally)
    }
}
