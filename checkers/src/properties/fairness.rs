//! Fairness: nobody is granted a key ahead of a waiter that was `queued` before they were invoked.
//!
//! A waiter stands in line until its grant, its cancel, or its invocation plus `wait`. One that a
//! fault or a stall touched may have lost its place. So may one whose acquire is cut short by an
//! error, since nothing says when it left; that is why an overtaking counts only once its waiter is
//! done. Each waiter that is passed is one violation. Memory follows the number of waiters.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use foldhash::HashMap;
use lockstorm_protocol::history::Deployment;

use super::Checker;
use super::fault_windows::{FaultWindows, STALL_NOTICE};
use crate::causes::{Incident, Span, What};
use crate::evidence::{Grant, Kind, Violation};
use crate::history::{ClientNote, Completion, EventRef, Header, Key, Note, Refusal};
use crate::replay::{Fact, Response};
use crate::tally::Tally;

struct Waiter {
    invoked: EventRef,
    gives_up: Option<u64>,
    /// The keys in whose lines it stands, each with the line of its `queued` note.
    places: Vec<(Key, u64)>,
    passed: Option<Overtaking>,
}

struct Overtaking {
    key: Key,
    waiting_since: u64,
    queued: EventRef,
    newcomer: Grant,
}

#[derive(Default)]
pub(crate) struct Fairness {
    faults: FaultWindows,
    last_stall: u64,
    waiters: HashMap<u64, Waiter>,
    /// For each key, its `queued` notes by line.
    queues: HashMap<Key, BTreeMap<u64, EventRef>>,
    /// These are violations unless a stall is noted soon.
    candidates: VecDeque<Overtaking>,
    is_declared: bool,
    anyone_queued: bool,
    /// Whether anyone joined a queue at a time when being passed would have counted.
    has_judged: bool,
    deployment: Deployment,
    /// How long a silent waiter keeps its place.
    patience: u64,
    tally: Tally,
}

impl Fairness {
    pub(crate) fn new(header: &Header) -> Self {
        let patience = match header.params.waiter_timeout {
            0 => header.params.lease.unwrap_or(0),
            timeout => timeout,
        };
        Self {
            faults: FaultWindows::new(header),
            is_declared: header.declares("fair"),
            deployment: header.deployment.unwrap_or_default(),
            patience,
            ..Self::default()
        }
    }

    fn queue(&mut self, key: &Key, at: EventRef) {
        let Some(waiter) = self.waiters.get_mut(&at.process) else { return };
        self.anyone_queued = true;
        self.has_judged |= self.faults.is_calm_from(waiter.invoked.time, 0);
        if !waiter.places.iter().any(|(queued_for, _)| queued_for == key) {
            waiter.places.push((key.clone(), at.line));
            self.queues.entry(key.clone()).or_default().insert(at.line, at);
        }
    }

    fn grant(&mut self, key: &Key, newcomer: Grant) {
        let Some(line) = self.queues.get_mut(key) else { return };
        let calm_since = self.faults.calm_since().map(|since| since.max(self.last_stall));
        while let Some(first) = line.first_entry().filter(|it| it.get().time < newcomer.invoked) {
            let queued = first.remove();
            let Some(waiter) = self.waiters.get_mut(&queued.process) else { continue };
            let waiting_since = waiter.invoked.time;
            if calm_since.is_some_and(|since| since <= waiting_since)
                && waiter.gives_up.is_none_or(|time| newcomer.granted < time)
            {
                let key = key.clone();
                waiter.passed.get_or_insert(Overtaking { key, waiting_since, queued, newcomer });
            }
        }
    }

    /// `stayed` says whether the waiter is known to have stayed in line until now.
    fn leave(&mut self, at: EventRef, stayed: impl FnOnce(&Waiter) -> bool) {
        let Some(waiter) = self.waiters.remove(&at.process) else { return };
        for (key, place) in &waiter.places {
            if let Some(line) = self.queues.get_mut(key) {
                line.remove(place);
                if line.is_empty() {
                    self.queues.remove(key);
                }
            }
        }
        if stayed(&waiter) {
            self.candidates.extend(waiter.passed);
        }
        self.confirm(at.time.saturating_sub(STALL_NOTICE));
    }

    fn complete(&mut self, response: &Response<'_>) {
        let is_busy = response.refusal == Some(Refusal::Busy);
        self.leave(response.at, |waiter| match response.completion {
            Completion::Ok => true,
            Completion::Fail => {
                waiter.gives_up.is_some_and(|end| is_busy || end <= response.at.time)
            }
            Completion::Info => false,
        });
    }

    fn excuse(&mut self, stall_start: u64, stall_end: u64) {
        self.last_stall = stall_end;
        let touched = |it: &mut Overtaking| {
            it.newcomer.granted >= stall_start && it.waiting_since < stall_end
        };
        self.candidates.retain_mut(|candidate| !touched(candidate));
        self.waiters.values_mut().for_each(|waiter| _ = waiter.passed.take_if(touched));
    }

    fn confirm(&mut self, granted_by: u64) {
        while self.candidates.front().is_some_and(|it| it.newcomer.granted <= granted_by) {
            let Some(Overtaking { key, waiting_since, queued, newcomer }) =
                self.candidates.pop_front()
            else {
                break;
            };
            let worker = self.deployment.worker_index(queued.process);
            let what = What::Delay { worker, explained_by: self.patience / 2 };
            let incident =
                Incident::new(&key.name, Span::new(waiting_since, newcomer.granted), what);
            self.tally.add(Kind::Overtaken, incident, move || {
                let late = Duration::from_nanos(newcomer.invoked - queued.time);
                let mut grant = newcomer.cite();
                grant.what += &format!(", having asked {late:.1?} after that");
                Violation::new(Kind::Overtaken, &key, [queued.cite("joined the queue"), grant])
            });
        }
    }
}

impl Checker for Fairness {
    fn observe(&mut self, fact: &Fact<'_>) {
        match *fact {
            Fact::Invoked(call) if call.is_waiter() => {
                let gives_up = call.wait.map(|wait| call.at.time.saturating_add(wait));
                let waiter =
                    Waiter { invoked: call.at, gives_up, places: Vec::new(), passed: None };
                self.waiters.insert(call.at.process, waiter);
            }
            Fact::Noted { note: ClientNote::Queued, key, at, .. } => self.queue(key, at),
            Fact::Noted { note: ClientNote::Cancel, at, .. } => self.leave(at, |_| true),
            Fact::Acquired { key, grant, outer: None, .. } => self.grant(key, grant),
            Fact::Completed(response) if response.call.is_waiter() => self.complete(response),
            Fact::Harness(note) => match note.parsed {
                Some(Note::Stall { duration }) => {
                    self.excuse(note.time.saturating_sub(duration), note.time)
                }
                _ => self.faults.observe(note),
            },
            _ => {}
        }
    }

    fn tally(&mut self) -> &mut Tally {
        &mut self.tally
    }

    fn finish(mut self) -> Option<Tally> {
        let idle = (!self.has_judged).then(|| "nobody joined a queue outside a fault".to_owned());
        self.tally.doubt = self.faults.doubt().or(idle);
        if self.waiters.values().any(|it| it.passed.is_some() && it.gives_up.is_none()) {
            let doubt =
                "a waiter that was passed has no `wait` and no completion, and may have died";
            self.tally.doubt = Some(doubt.to_owned());
        }
        let passed = self.waiters.drain().filter_map(|(_, it)| it.gives_up.and(it.passed));
        let mut still_waiting = Vec::from_iter(passed);
        still_waiting.sort_by_key(|overtaking| overtaking.queued.line);
        self.candidates.extend(still_waiting);
        self.confirm(u64::MAX);
        (self.anyone_queued || self.is_declared).then_some(self.tally)
    }
}
