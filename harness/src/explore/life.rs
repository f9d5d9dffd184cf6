//! One quiet life of the lock: the commands of each phase, and what its keys are for.

use std::collections::{BTreeMap, HashMap, HashSet};

use lockstorm_protocol::driver::LIVENESS_BOUND;

use super::schedule::{Phase, family};
use super::subject::Subject;
use super::trace::{FIRST, Flags, NAME, Names, Sent, Symptom, Trace};

/// A waiter that polls sends the same command again and again.
const MOST_REPEATS_OF_A_WAITER: usize = 2;
const MOST_COMMANDS_OF_A_PHASE: usize = 40;

#[derive(Clone, Default)]
pub struct Life {
    /// Each phase's commands stand together, in their order.
    pub commands: Vec<Seen>,
    /// The text of each script, by its hash.
    pub scripts: BTreeMap<String, String>,
    /// The shapes of the commands that only a renewal sends.
    pub renewals: HashSet<String>,
    /// Whether a waiter listens for a release, and was seen to hear one.
    pub wakes_on_a_message: bool,
    /// The patterns of the keys that stay although no fault struck.
    pub leaks: HashSet<String>,
    /// Whether a phase had more commands than are explored.
    pub is_cut: bool,
    /// The patterns of the keys that a grant puts something into, for as long as it is held.
    lock_keys: HashSet<String>,
}

/// One command of a phase, on all the servers that had it.
#[derive(Clone)]
pub struct Seen {
    pub phase: Phase,
    pub name: String,
    pub label: String,
    pub shape: String,
    pub nth: usize,
    pub servers: Vec<usize>,
    pub flags: Flags,
    pub wrote: bool,
    /// The patterns of the keys that it gave an expiry.
    pub expires: Vec<String>,
}

impl Life {
    /// Adds what a quiet schedule of this phase has shown.
    pub fn learn(&mut self, phase: Phase, trace: &Trace, subject: &Subject) {
        self.list(phase, trace, subject);
        for (_, symptom) in &trace.symptoms {
            if let Symptom::Leak { key, .. } = symptom {
                self.leaks.insert(trace.names.pattern(key));
            }
        }
        match phase {
            Phase::Acquire => self.find_lock_keys(trace, subject),
            Phase::Wait => {
                self.list(Phase::Wake, trace, subject);
                let listens = self.of(phase).any(|it| it.flags.subscribes || it.flags.may_block);
                let waiter = trace.calls.iter().find(|call| call.phase == Phase::Wait);
                let times = trace.woken.zip(waiter.and_then(|it| it.granted()));
                let bound = LIVENESS_BOUND.as_nanos() as u64;
                self.wakes_on_a_message = listens
                    && times.is_some_and(|(woken, granted)| {
                        granted < woken + bound.min(subject.nanos(50))
                    });
            }
            _ => {}
        }
        self.find_renewals();
    }

    /// How many commands of this phase are like a renewal. One may have come there by chance.
    pub fn like_a_renewal(&self, phase: Phase) -> usize {
        let is_alike = |it: &&Seen| self.of(Phase::Renew).any(|renewal| renewal.shape == it.shape);
        let own = self.commands.iter().filter(|it| it.phase.watched_in() == phase);
        own.filter(|_| phase != Phase::Renew).filter(is_alike).count()
    }

    /// Takes a second look at a phase in place of the first, if fewer renewals strayed into it.
    pub fn learn_again(&mut self, phase: Phase, trace: &Trace, subject: &Subject) {
        let mut other = self.clone();
        other.commands.retain(|it| it.phase.watched_in() != phase);
        other.learn(phase, trace, subject);
        if other.like_a_renewal(phase) < self.like_a_renewal(phase) {
            *self = other;
        }
    }

    fn find_renewals(&mut self) {
        let is_elsewhere =
            |shape| self.commands.iter().any(|it| it.phase != Phase::Renew && it.shape == shape);
        let shapes = self.of(Phase::Renew).map(|it| &*it.shape);
        self.renewals = shapes.filter(|&shape| !is_elsewhere(shape)).map(str::to_owned).collect();
    }

    pub fn of(&self, phase: Phase) -> impl Iterator<Item = &Seen> {
        self.commands.iter().filter(move |seen| seen.phase == phase)
    }

    pub fn has_lock_keys(&self) -> bool {
        !self.lock_keys.is_empty()
    }

    pub fn is_a_lock_key(&self, names: &Names, key: &str) -> bool {
        self.lock_keys.contains(&names.pattern(key))
    }

    /// Whether a command changed the lock, and not only something beside it, such as a heartbeat.
    /// Where no key has the lock's name in it, any write may be the lock's.
    pub fn is_written_by(&self, names: &Names, sent: &Sent) -> bool {
        match self.lock_keys.iter().any(|pattern| pattern.contains(NAME)) {
            true => sent.changes.iter().any(|it| self.is_a_lock_key(names, &it.key)),
            false => sent.wrote(),
        }
    }

    fn list(&mut self, phase: Phase, trace: &Trace, subject: &Subject) {
        let is_a_miss =
            |sent: &Sent| sent.reply.as_ref().is_some_and(|it| it.starts_with("NOSCRIPT"));
        let own = Vec::from_iter(trace.of_worker(FIRST).filter(|sent| sent.phase == phase));
        let Some(first) = own.first() else { return };
        let is_in_it = |sent: &&&Sent| match phase {
            Phase::Renew => sent.arrived < first.arrived + subject.nanos(10),
            _ => sent.call == first.call,
        };
        let mut counts = HashMap::<(usize, &str), usize>::new();
        for sent in own.iter().filter(is_in_it).filter(|sent| !is_a_miss(sent)) {
            let nth = *counts
                .entry((sent.node, family(&sent.name)))
                .and_modify(|it| *it += 1)
                .or_insert(1);
            let is_it = |seen: &&mut Seen| {
                (seen.phase, family(&seen.name), seen.nth) == (phase, family(&sent.name), nth)
            };
            if let Some(seen) = self.commands.iter_mut().find(is_it) {
                seen.servers.push(sent.node);
            } else if self.of(phase).count() == MOST_COMMANDS_OF_A_PHASE {
                self.is_cut = true;
            } else if phase != Phase::Wait || nth <= MOST_REPEATS_OF_A_WAITER {
                // From now on the server has the script, and a client that asks by hash is served.
                let was_missed = own.iter().find(|it| is_a_miss(it) && it.shape == sent.shape);
                let named = was_missed.unwrap_or(sent);
                let expiring = sent
                    .changes
                    .iter()
                    .filter(|it| it.after.as_ref().is_some_and(|it| it.expiry.is_some()));
                self.commands.push(Seen {
                    phase,
                    name: named.name.clone(),
                    label: named.label.clone(),
                    shape: sent.shape.clone(),
                    nth,
                    servers: vec![sent.node],
                    flags: sent.flags,
                    wrote: sent.wrote(),
                    expires: expiring.map(|it| trace.names.pattern(&it.key)).collect(),
                });
            }
        }
    }

    /// A counter, or any other key that the next holder finds as the last one left it, is none.
    fn find_lock_keys(&mut self, trace: &Trace, subject: &Subject) {
        let mut grants = trace.calls.iter().enumerate().filter(|(_, it)| it.granted().is_some());
        let (Some((first, _)), Some((next, _))) = (grants.next(), grants.next()) else { return };
        let filled = |call| -> HashSet<&String> {
            let changes = trace.of_call(call).flat_map(|sent| &sent.changes);
            changes.filter(|it| it.added().next().is_some()).map(|it| &it.key).collect()
        };
        let (by_the_first, by_the_next) = (filled(first), filled(next));
        let keys = by_the_first.intersection(&by_the_next).filter(|key| !subject.is_permanent(key));
        self.lock_keys = keys.map(|key| trace.names.pattern(key)).collect();
    }
}
