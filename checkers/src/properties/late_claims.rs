//! A renewal or reentry that comes after its hold has ended starts no hold, yet it claims the lock.
//!
//! If a rival was granted the lock since the deadline, a renewal's claim is false. A late reentry
//! may have been a fresh acquire, so an overlap with it is only a doubt.

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};

use crate::causes::Incident;
use crate::evidence::{Kind, Violation};
use crate::history::{ClientNote, EventRef, Function, Header, Key};
use crate::replay::{Fact, Holder};
use crate::tally::Tally;

/// The holds on one key that ran out and have not been released.
#[derive(Default)]
struct Expired {
    processes: HashSet<u64>,
    latest_rival: Option<Holder>,
}

#[derive(Default)]
pub(super) struct LateClaims {
    /// Another writer's renewal may be an acquire under that name, so it can only raise a doubt.
    is_recorded: bool,
    expired: HashMap<Key, Expired>,
    /// For each key and process, the line of its late reentry and when that claim ends.
    reentries: HashMap<Key, BTreeMap<u64, (u64, u64)>>,
}

impl LateClaims {
    pub(super) fn new(header: &Header) -> Self {
        Self { is_recorded: header.is_recorded(), ..Self::default() }
    }

    pub(super) fn observe(
        &mut self,
        fact: &Fact<'_>,
        is_held: impl Fn(&Key) -> bool,
        tally: &mut Tally,
    ) {
        match *fact {
            Fact::HoldEnded(hold, time) if hold.deadline == Some(time) => {
                self.expired
                    .entry(hold.key.clone())
                    .or_default()
                    .processes
                    .insert(hold.grant.process);
            }
            Fact::HoldBegan(hold) => {
                if let Some(expired) = self.expired.get_mut(&hold.key) {
                    expired.latest_rival = Some(hold.holder());
                }
                if let Some(line) = self.take_reentries(&hold.key, hold.grant.granted) {
                    doubt_reentry(line, tally);
                }
            }
            Fact::Acquired { key, grant, outer: Some(outer), valid_until }
                if outer.grant.ended.is_some_and(|ended| ended <= grant.invoked) =>
            {
                let until = valid_until.or(outer.deadline).unwrap_or(u64::MAX);
                if until > grant.granted {
                    self.forget_reentry(key, grant.process);
                    if is_held(key) || self.take_reentries(key, grant.granted).is_some() {
                        doubt_reentry(grant.line, tally);
                    }
                    self.reentries
                        .entry(key.clone())
                        .or_default()
                        .insert(grant.process, (grant.line, until));
                }
            }
            Fact::Noted {
                note: ClientNote::Renew,
                key,
                at,
                valid_until,
                holder: Some(holder),
                ..
            } if !holder.is_running() && valid_until > Some(at.time) => {
                self.renew(key, at, *holder, tally);
            }
            Fact::Noted { note: ClientNote::Lost, key, at, .. } | Fact::Released { key, at } => {
                self.forget_expired(key, at.process);
                self.forget_reentry(key, at.process);
            }
            Fact::Invoked(call)
                if call.function == Function::Release && !self.reentries.is_empty() =>
            {
                call.keys.iter().for_each(|key| self.forget_reentry(key, call.at.process));
            }
            _ => {}
        }
    }

    fn renew(&mut self, key: &Key, at: EventRef, holder: Holder, tally: &mut Tally) {
        let expired = self.expired.get(key).filter(|it| it.processes.contains(&at.process));
        let rival = expired.and_then(|it| it.latest_rival);
        let Some(rival) = rival.filter(|it| Some(it.grant.granted) >= holder.grant.ended) else {
            return;
        };
        self.forget_expired(key, at.process);
        if !self.is_recorded {
            let line = at.line;
            tally.doubt.get_or_insert(format!(
                "line {line} renews a lock that another process has been granted since its deadline"
            ));
            return;
        }
        let key = key.name.clone();
        tally.add(
            Kind::FalseRenewal,
            Incident::two_holders(&key, holder, rival, at.time),
            move || {
                let claim = at.cite("said that it had renewed the lock");
                Violation::new(
                    Kind::FalseRenewal,
                    &key,
                    [holder.grant.cite(), rival.grant.cite(), claim],
                )
            },
        );
    }

    /// Forgets the late reentries of `key`, and returns the line of one whose claim outlasts
    /// `time`.
    fn take_reentries(&mut self, key: &Key, time: u64) -> Option<u64> {
        self.reentries
            .remove(key)?
            .into_values()
            .find(|(_, until)| *until > time)
            .map(|(line, _)| line)
    }

    fn forget_expired(&mut self, key: &Key, process: u64) {
        if let Some(expired) = self.expired.get_mut(key)
            && expired.processes.remove(&process)
            && expired.processes.is_empty()
        {
            self.expired.remove(key);
        }
    }

    fn forget_reentry(&mut self, key: &Key, process: u64) {
        if let Some(claims) = self.reentries.get_mut(key)
            && claims.remove(&process).is_some()
            && claims.is_empty()
        {
            self.reentries.remove(key);
        }
    }
}

fn doubt_reentry(line: u64, tally: &mut Tally) {
    tally.doubt.get_or_insert(format!(
        "line {line} acquires again after a hold had ended unreleased, and another process had the \
         lock at the same time; record a release, or use a new process number, to have it checked"
    ));
}
