//! Liveness: clients do not wait longer than the bound for keys that are known to be free, and
//! every worker makes [progress](super::progress).
//!
//! A client gives up long before the bound, so the waits for one set of keys add up until one of
//! those keys is granted. Overlapping waits count once, and stalls not at all. Each total above
//! the bound is one violation. Memory follows the keys that are waited for or in doubt.

use std::collections::{BTreeMap, VecDeque};

use super::Checker;
use super::fault_windows::{FaultWindows, STALL_NOTICE};
use super::free_keys::FreeKeys;
use super::last_use::{LastUse, Taken};
use super::progress::Progress;
use super::waits::{Wait, Waits};
use crate::causes::{Incident, Span, What};
use crate::evidence::{Kind, Violation};
use crate::history::{ClientNote, Completion, Function, HarnessNote, Header, Key, Keys, Note};
use crate::replay::{Call, Fact, Holder, Response};
use crate::tally::Tally;

/// A wait above the bound. It is a violation unless a stall is noted, or an acquire that was under
/// way ends with an unknown outcome that a fault explains.
struct Candidate {
    keys: Keys,
    wait: Wait,
    since: u64,
    taken: Option<Taken>,
}

#[derive(Default)]
pub(crate) struct Liveness {
    /// This is `None` if the header lacks it, or the lease.
    bound: Option<u64>,
    has_independent_servers: bool,
    /// The library may keep the error of a release to itself.
    has_unconfirmed_releases: bool,
    free: FreeKeys,
    waits: Waits,
    last_use: LastUse,
    progress: Progress,
    /// The acquires under way, by line: when each was invoked, and on which keys.
    open: BTreeMap<u64, (u64, Keys)>,
    candidates: VecDeque<Candidate>,
    /// Whether anyone asked for keys that were known to be free, or was granted them in calm.
    has_judged: bool,
    tally: Tally,
}

impl Liveness {
    pub(crate) fn new(header: &Header) -> Self {
        let bound = header.params.lease.and(header.params.liveness_bound);
        Self {
            bound,
            has_independent_servers: header.has_independent_servers(),
            has_unconfirmed_releases: header.declares("unconfirmed-release"),
            free: FreeKeys::new(header),
            waits: Waits::new(bound.unwrap_or(0)),
            progress: Progress::new(header),
            ..Self::default()
        }
    }

    /// Ends the waits that involve `key`, before anything changes what is known of it.
    fn restart(&mut self, key: &Key, now: u64) {
        self.waits.restart(key, now, &|key| self.free.free_from(key));
        self.collect_candidates(now);
    }

    fn restart_all(&mut self, now: u64) {
        self.waits.restart_all(now, &|key| self.free.free_from(key));
        self.collect_candidates(now);
    }

    fn collect_candidates(&mut self, now: u64) {
        for (keys, wait) in self.waits.too_long.drain(..) {
            let taken =
                keys.iter().filter_map(|key| self.last_use.taken(key)).max_by_key(|it| it.span.to);
            self.candidates.push_back(Candidate { keys, wait, since: now, taken });
        }
        if !self.candidates.is_empty() {
            let oldest = self.open.values().next().map_or(now, |(invoked, _)| *invoked);
            self.confirm(oldest.min(now.saturating_sub(STALL_NOTICE)));
        }
    }

    fn doubt(&mut self, key: &Key, now: u64) {
        self.restart(key, now);
        self.free.doubt(key, now);
    }

    fn arrive(&mut self, call: &Call) {
        self.has_judged =
            self.has_judged || call.keys.iter().all(|key| self.free.free_from(key) <= call.at.time);
        self.waits.arrive(call, &|key| self.free.free_from(key));
        self.open.insert(call.at.line, (call.at.time, call.keys.clone()));
    }

    fn complete(&mut self, response @ &Response { call, at, completion, .. }: &Response<'_>) {
        if call.is_waiter() {
            self.waits.leave(response, &|key| self.free.free_from(key));
            self.has_judged |=
                completion == Completion::Ok && self.free.faults.is_calm_from(call.at.time, 0);
        }
        for key in &call.keys {
            if response.is_error() || response.was_cancelled {
                self.free.call_failed(key, call.at.time);
            }
            match (completion, call.function) {
                (Completion::Info, _)
                    if response.was_cancelled || self.free.excuses_unknown(key, call.at.time) =>
                {
                    self.doubt(key, at.time);
                    if call.is_waiter() {
                        self.excuse(key, call.at.time);
                    }
                }
                (Completion::Ok, Function::Release)
                    if self.has_unconfirmed_releases
                        && !self
                            .free
                            .faults
                            .is_calm_from(call.at.time, self.free.stranded_for()) =>
                {
                    self.doubt(key, at.time);
                }
                (Completion::Ok, Function::Release) if !call.nested => {
                    self.waits.not_free_before(key, self.free.free_from(key).min(at.time));
                    self.free.released(key, response)
                }
                _ => {}
            }
        }
        self.open.remove(&call.at.line);
    }

    /// An acquire with an unknown outcome may have taken `key` at any time since its invocation.
    fn excuse(&mut self, key: &Key, from: u64) {
        let recent = self.candidates.iter_mut().rev().take_while(|it| it.since > from);
        for Candidate { wait, .. } in recent.filter(|it| it.keys.contains(key)) {
            wait.total = wait.total.saturating_sub(wait.end.saturating_sub(from));
            wait.end = wait.end.min(from);
        }
    }

    fn note(&mut self, note: &HarnessNote) {
        if let Some(Note::Stall { duration }) = note.parsed {
            let subtract = |wait: &mut Wait| {
                if wait.end >= note.time.saturating_sub(duration) {
                    wait.total = wait.total.saturating_sub(duration);
                }
            };
            self.waits.update_all(note.time, &|key| self.free.free_from(key), subtract);
            self.candidates.iter_mut().for_each(|it| subtract(&mut it.wait));
        } else if FaultWindows::changes_at(note) {
            self.restart_all(note.time);
            self.free.disturb(note);
        }
    }

    fn is_too_long(&self, candidate: &Candidate) -> bool {
        Some(candidate.wait.total) > self.bound
    }

    fn confirm(&mut self, ended_by: u64) {
        while self.candidates.front().is_some_and(|it| it.wait.end <= ended_by) {
            if let Some(candidate) = self.candidates.pop_front().filter(|it| self.is_too_long(it)) {
                self.report(candidate);
            }
        }
    }

    fn report(&mut self, Candidate { keys, wait, taken, .. }: Candidate) {
        let Wait { total, first, last, refusals, contended_tries, .. } = wait;
        // No lock can promise that one of several simultaneous single tries wins a quorum.
        if self.has_independent_servers && contended_tries > refusals / 10 * 9 {
            self.tally.doubt.get_or_insert(format!(
                "from line {}, single tries kept colliding and none was granted, which split votes \
                 can explain; let acquires wait, or use fewer clients",
                first.line
            ));
            return;
        }
        let excess = total - self.bound.unwrap_or(0);
        let what = What::Stuck {
            explained_by: excess.min(total / 5 * 4),
            taken: taken.map(|it| it.span),
            after_error: taken.is_some_and(|it| it.ended_in_error())
                && total <= self.free.stranded_for(),
        };
        let incident = Incident::new(&keys[0].name, Span::new(wait.start, wait.end), what);
        self.tally.add(Kind::Stuck, incident, move || {
            let again =
                (last.line != first.line).then(|| last.cite("asked, with no grant in between"));
            let events = [first.cite("asked for the lock")].into_iter().chain(again);
            let name = Vec::from_iter(keys.iter().map(|key| &**key)).join(",");
            let mut violation =
                Violation { waited: Some(total), ..Violation::new(Kind::Stuck, &name, events) };
            violation.events.extend(taken.and_then(|it| it.cite()));
            violation.events.sort_by_key(|event| event.line);
            violation
        });
    }
}

impl Checker for Liveness {
    fn observe(&mut self, fact: &Fact<'_>) {
        if self.bound.is_none() {
            return;
        }
        match *fact {
            Fact::Invoked(call) if call.is_waiter() => self.arrive(call),
            Fact::Completed(response) => self.complete(response),
            Fact::Acquired { key, grant, .. } => {
                self.restart(key, grant.granted);
                self.free.acquired(key, grant);
            }
            Fact::HoldBegan(hold) => self.free.hold_began(&hold.key),
            Fact::HoldEnded(hold, time) => self.free.hold_ended(&hold.key, time),
            // A renewal that comes too late for its hold has still renewed the key.
            Fact::Noted { note: ClientNote::Renew, holder, key, at, .. }
                if !holder.is_some_and(Holder::is_running) =>
            {
                self.doubt(key, at.time);
            }
            Fact::Noted { note: ClientNote::Cancel, key, at, .. } => self.doubt(key, at.time),
            Fact::Harness(note) => self.note(note),
            Fact::HistoryEnded(time) => self.restart_all(time),
            _ => {}
        }
        self.last_use.observe(fact);
        self.progress.observe(fact, &self.free.faults, &mut self.tally);
    }

    fn tally(&mut self) -> &mut Tally {
        &mut self.tally
    }

    fn finish(mut self) -> Option<Tally> {
        let has_candidates = self.candidates.iter().any(|it| self.is_too_long(it));
        for (invoked, keys) in std::mem::take(&mut self.open).into_values() {
            keys.iter().for_each(|key| self.excuse(key, invoked));
        }
        self.confirm(u64::MAX);
        let has_judged = self.has_judged || self.progress.has_judged;
        let doubts = [
            self.tally.doubt.take(),
            has_candidates.then(|| {
                "clients were kept waiting, perhaps by an acquire that never completed".into()
            }),
            self.free.faults.doubt(),
            self.progress.doubt(),
            (!has_judged).then(|| "nobody asked for a free lock outside a fault".into()),
        ];
        self.tally.doubt = doubts.into_iter().flatten().next();
        self.bound.map(|_| self.tally)
    }
}
