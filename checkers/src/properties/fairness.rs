//! Fairness: nobody is granted a key ahead of a waiter that was `queued` before they were invoked.
//!
//! A waiter stands in line until its grant, its cancel, or its invocation plus `wait`. One that a
//! fault or a stall touched may have lost its place. So may one whose acquire is cut short by an
//! error, since nothing says when it left; that is why an overtaking counts only once its waiter is done.
//! Each waiter that is passed is one violation. Memory follows the number of waiters.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use foldhash::HashMap;

use super::Checker;
use super::weather::{STALL_NOTICE, Weather};
use crate::evidence::{Grant, Kind, Mark, Tally, Violation};
use crate::facts::{Answer, Fact};
use crate::history::{Header, Key, Note, Refusal};
use crate::measures::Completion;

struct Waiter {
    invoked: Mark,
    gives_up: Option<u64>,
    /// The keys in whose lines it stands, each with the line of its `queued` note.
    places: Vec<(Key, u64)>,
    passed: Option<Overtaking>,
}

struct Overtaking {
    key: Key,
    waiting_since: u64,
    queued: Mark,
    newcomer: Grant,
}

#[derive(Default)]
pub(super) struct Fairness {
    weather: Weather,
    last_stall: u64,
    waiters: HashMap<u64, Waiter>,
    /// For each key, its `queued` notes by line.
    lines: HashMap<Key, BTreeMap<u64, Mark>>,
    /// Certain, unless a stall is noted.
    suspects: VecDeque<Overtaking>,
    anyone_queued: bool,
    tally: Tally,
}

impl Fairness {
    pub(super) fn new(header: &Header) -> Self {
        Self { weather: Weather::new(header), ..Self::default() }
    }

    fn queue(&mut self, key: &Key, at: Mark) {
        let Some(waiter) = self.waiters.get_mut(&at.process) else { return };
        self.anyone_queued = true;
        if !waiter.places.iter().any(|(queued_for, _)| queued_for == key) {
            waiter.places.push((key.clone(), at.line));
            self.lines.entry(key.clone()).or_default().insert(at.line, at);
        }
    }

    fn grant(&mut self, key: &Key, newcomer: Grant) {
        let Some(line) = self.lines.get_mut(key) else { return };
        let calm_since = self.weather.calm_since().map(|since| since.max(self.last_stall));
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

    /// `stood` says whether the waiter is known to have stayed in line until now.
    fn leave(&mut self, at: Mark, stood: impl FnOnce(&Waiter) -> bool) {
        let Some(waiter) = self.waiters.remove(&at.process) else { return };
        for (key, place) in &waiter.places {
            if let Some(line) = self.lines.get_mut(key) {
                line.remove(place);
                if line.is_empty() {
                    self.lines.remove(key);
                }
            }
        }
        if stood(&waiter) {
            self.suspects.extend(waiter.passed);
        }
        self.convict(at.time.saturating_sub(STALL_NOTICE));
    }

    fn complete(&mut self, answer: &Answer<'_>) {
        let is_busy = answer.refusal == Some(Refusal::Busy);
        self.leave(answer.at, |waiter| match answer.completion {
            Completion::Ok => true,
            Completion::Fail => waiter.gives_up.is_some_and(|end| is_busy || end <= answer.at.time),
            Completion::Info => false,
        });
    }

    fn excuse(&mut self, stall_start: u64, stall_end: u64) {
        self.last_stall = stall_end;
        let touched = |it: &mut Overtaking| {
            it.newcomer.granted >= stall_start && it.waiting_since < stall_end
        };
        self.suspects.retain_mut(|suspect| !touched(suspect));
        self.waiters.values_mut().for_each(|waiter| _ = waiter.passed.take_if(touched));
    }

    fn convict(&mut self, granted_by: u64) {
        while self.suspects.front().is_some_and(|it| it.newcomer.granted <= granted_by) {
            let Some(Overtaking { key, queued, newcomer, .. }) = self.suspects.pop_front() else {
                break;
            };
            self.tally.add(|| {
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
            Fact::Noted { note: Note::Queued, key, at, .. } => self.queue(key, at),
            Fact::Noted { note: Note::Cancel, at, .. } => self.leave(at, |_| true),
            Fact::Acquired { key, grant, reentry: false } => self.grant(key, grant),
            Fact::Completed(answer) if answer.call.is_waiter() => self.complete(answer),
            Fact::Harness(note) => match note.stall() {
                Some(duration) => self.excuse(note.time.saturating_sub(duration), note.time),
                None => self.weather.observe(note),
            },
            _ => {}
        }
    }

    fn finish(mut self) -> Option<Tally> {
        self.tally.doubt = self.weather.doubt();
        if self.waiters.values().any(|it| it.passed.is_some() && it.gives_up.is_none()) {
            let doubt =
                "a waiter that was passed has no `wait` and no completion, and may have died";
            self.tally.doubt = Some(doubt.to_owned());
        }
        let passed = self.waiters.drain().filter_map(|(_, it)| it.gives_up.and(it.passed));
        let mut still_waiting = Vec::from_iter(passed);
        still_waiting.sort_by_key(|overtaking| overtaking.queued.line);
        self.suspects.extend(still_waiting);
        self.convict(u64::MAX);
        self.anyone_queued.then_some(self.tally)
    }
}
