//! Adds up how long clients wait for each set of keys while all of them are known to be free.
//!
//! A change to a key starts the count afresh for every set that has it. Many sets can share one
//! key, so a set learns of that only when it is next looked at, unless its count could matter.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;

use crate::history::{EventRef, Key, Keys, Refusal};
use crate::replay::{Call, Response};

/// The time that was waited for one set of keys since any of them last changed.
#[derive(Clone, Copy)]
pub(super) struct Wait {
    pub(super) total: u64,
    pub(super) start: u64,
    pub(super) end: u64,
    pub(super) first: EventRef,
    pub(super) last: EventRef,
    pub(super) refusals: u64,
    /// How many of the refusals were of single tries that ran beside another acquire.
    pub(super) contended_tries: u64,
}

/// Says from when a key is known to be free, or `u64::MAX` if it is not.
pub(super) type FreeFrom<'a> = &'a dyn Fn(&Key) -> u64;

struct WaitInterval {
    keys: Keys,
    waiters: u64,
    counted_until: u64,
    /// The number of changes to any key when it was last looked at.
    changes_seen: u64,
    latest_invocation: EventRef,
    latest_completion: u64,
    wait: Option<Wait>,
}

#[derive(Default)]
struct WantedKey {
    /// The number and the time of its last change.
    changed: (u64, u64),
    /// Nothing before this time counts, whatever is later known of the key.
    free_from: u64,
    sets: BTreeSet<u64>,
    /// Those of its sets that nobody is waiting for at present.
    idle_sets: BTreeSet<u64>,
}

#[derive(Default)]
pub(super) struct Waits {
    bound: u64,
    ids: HashMap<Keys, u64>,
    /// An interval's id is the line of its first acquire, so every check has the same order.
    intervals: BTreeMap<u64, WaitInterval>,
    keys: HashMap<Key, WantedKey>,
    changes: u64,
    /// The waits that ended above the bound, until the caller takes them.
    pub(super) too_long: Vec<(Keys, Wait)>,
}

impl Waits {
    pub(super) fn new(bound: u64) -> Self {
        Self { bound, ..Self::default() }
    }

    pub(super) fn arrive(&mut self, call: &Call, free_from: FreeFrom<'_>) {
        let (keys, at) = (sorted(&call.keys), call.at);
        let id = *self.ids.entry(keys.clone()).or_insert(at.line);
        for key in &keys {
            let wanted = self.keys.entry(key.clone()).or_default();
            wanted.sets.insert(id);
            wanted.idle_sets.remove(&id);
        }
        self.intervals.entry(id).or_insert_with(|| WaitInterval {
            keys,
            waiters: 0,
            counted_until: at.time,
            changes_seen: self.changes,
            latest_invocation: at,
            latest_completion: 0,
            wait: None,
        });
        if let Some(interval) = self.count(id, at.time, free_from) {
            (interval.waiters, interval.latest_invocation) = (interval.waiters + 1, at);
        }
    }

    pub(super) fn leave(
        &mut self,
        &Response { call, at, refusal, .. }: &Response<'_>,
        free_from: FreeFrom<'_>,
    ) {
        let Some(&id) = self.ids.get(&sorted(&call.keys)) else { return };
        let Some(interval) = self.count(id, at.time, free_from) else { return };
        let is_contended = interval.waiters > 1 || interval.latest_completion > call.at.time;
        (interval.waiters, interval.latest_completion) = (interval.waiters - 1, at.time);
        if let Some(wait) = &mut interval.wait {
            wait.refusals += 1;
            wait.contended_tries +=
                u64::from(is_contended && call.wait == Some(0) && refusal == Some(Refusal::Busy));
        }
        match (interval.waiters, interval.wait) {
            (0, None) => self.remove(id),
            (0, Some(_)) => {
                for key in &call.keys {
                    self.keys.entry(key.clone()).or_default().idle_sets.insert(id);
                }
            }
            _ => {}
        }
    }

    /// Ends the waits that involve `key`. It must be called before `free_from` gives a new answer.
    pub(super) fn restart(&mut self, key: &Key, now: u64, free_from: FreeFrom<'_>) {
        let Some(wanted) = self.keys.get(key) else { return };
        let could_be_too_long = now
            .saturating_sub(free_from(key).max(wanted.changed.1).max(wanted.free_from))
            > self.bound;
        let sets = if could_be_too_long { &wanted.sets } else { &wanted.idle_sets };
        for id in Vec::from_iter(sets.iter().copied()) {
            self.end(id, now, free_from);
        }
        self.changes += 1;
        if let Some(wanted) = self.keys.get_mut(key) {
            wanted.changed = (self.changes, now);
        }
    }

    /// Remembers that `key` was not free before `time`, so that the caller can forget it.
    pub(super) fn not_free_before(&mut self, key: &Key, time: u64) {
        if let Some(wanted) = self.keys.get_mut(key) {
            wanted.free_from = wanted.free_from.max(time);
        }
    }

    pub(super) fn restart_all(&mut self, now: u64, free_from: FreeFrom<'_>) {
        for id in Vec::from_iter(self.intervals.keys().copied()) {
            self.end(id, now, free_from);
        }
    }

    /// Brings every wait up to `now`, and lets `change` alter it.
    pub(super) fn update_all(
        &mut self,
        now: u64,
        free_from: FreeFrom<'_>,
        change: impl Fn(&mut Wait),
    ) {
        for id in Vec::from_iter(self.intervals.keys().copied()) {
            if let Some(wait) = self.count(id, now, free_from).and_then(|it| it.wait.as_mut()) {
                change(wait);
            }
        }
    }

    /// Adds the time up to `now` in which somebody waited although the keys were free.
    fn count(&mut self, id: u64, now: u64, free_from: FreeFrom<'_>) -> Option<&mut WaitInterval> {
        let interval = self.intervals.get_mut(&id)?;
        let mut start = std::mem::replace(&mut interval.counted_until, now);
        for key in &interval.keys {
            let wanted = self.keys.get(key);
            let (number, time) =
                wanted.map_or((0, 0), |it| (it.changed.0, it.changed.1.max(it.free_from)));
            if number > interval.changes_seen {
                interval.wait = None;
            }
            start = start.max(time).max(free_from(key));
        }
        interval.changes_seen = self.changes;
        if interval.waiters > 0 && start < now {
            let last = interval.latest_invocation;
            let fresh = Wait {
                total: 0,
                start,
                end: now,
                first: last,
                last,
                refusals: 0,
                contended_tries: 0,
            };
            let wait = interval.wait.get_or_insert(fresh);
            *wait = Wait { total: wait.total + (now - start), end: now, last, ..*wait };
        }
        Some(interval)
    }

    fn end(&mut self, id: u64, now: u64, free_from: FreeFrom<'_>) {
        let bound = self.bound;
        let Some(interval) = self.count(id, now, free_from) else { return };
        let too_long = interval.wait.take().filter(|wait| wait.total > bound);
        let (too_long, is_idle) =
            (too_long.map(|it| (interval.keys.clone(), it)), interval.waiters == 0);
        self.too_long.extend(too_long);
        if is_idle {
            self.remove(id);
        }
    }

    fn remove(&mut self, id: u64) {
        let Some(WaitInterval { keys, .. }) = self.intervals.remove(&id) else { return };
        self.ids.remove(&keys);
        for key in &keys {
            let Some(wanted) = self.keys.get_mut(key) else { continue };
            wanted.sets.remove(&id);
            wanted.idle_sets.remove(&id);
            if wanted.sets.is_empty() {
                self.keys.remove(key);
            }
        }
    }
}

fn sorted(keys: &Keys) -> Keys {
    let mut set = keys.clone();
    set.sort_unstable();
    set
}
