//! Both semaphores: no more permits are held than there are, and a count finds none minted or lost.
//!
//! The harness counts in a `permits` note, once its clients are idle. Without leases, an acquire or
//! a release whose outcome is unknown, and a hold that was never released, may each have kept its
//! own permits, and no more. With leases, all must be back a lease later.

use std::collections::BTreeMap;

use foldhash::HashMap;

use crate::causes::{Incident, Span, What};
use crate::evidence::{Exhibit, Grant, Kind, Violation};
use crate::history::{
    ClientNote, Completion, EventRef, Function, HarnessNote, Header, Key, KeyTable, Names, Note,
    Share,
};
use crate::properties::{Checker, FaultWindows};
use crate::replay::{Call, Fact, Hold, Response};
use crate::tally::Tally;

const MOST_CITED: usize = 10;

#[derive(Default)]
struct Semaphore {
    /// Each holder's grant and its number of permits, by process.
    holders: BTreeMap<u64, (Grant, i64)>,
    held: i64,
    /// What each process has been granted, until it is known to have given it back.
    granted: HashMap<u64, i64>,
    /// The most permits that can be taken, counting unknown outcomes.
    out_at_most: i64,
}

#[derive(Default)]
pub(crate) struct Permits {
    size: i64,
    expire: bool,
    lease: Option<u64>,
    is_recorded: bool,
    names: Names,
    /// When each semaphore was first used.
    first_use: KeyTable<Option<u64>>,
    semaphores: HashMap<Key, Semaphore>,
    quiet_since: u64,
    was_exhausted: bool,
    was_counted: bool,
    tally: Tally,
}

fn size_of(share: Share) -> i64 {
    if let Share::Permits(count) = share { count.into() } else { 1 }
}

impl Permits {
    pub(crate) fn validate(header: &Header) -> Result<(), &'static str> {
        let lack = r#"a semaphore's history needs its size, as in "params":{"permits":3}"#;
        header.params.permits.map(drop).ok_or(lack)
    }

    pub(crate) fn without_leases(header: &Header) -> Self {
        Self::new(header, false)
    }

    pub(crate) fn with_leases(header: &Header) -> Self {
        Self::new(header, true)
    }

    fn new(header: &Header, expire: bool) -> Self {
        Self {
            size: header.params.permits.unwrap_or(0).into(),
            expire,
            lease: header.params.lease,
            is_recorded: header.is_recorded(),
            names: header.names.clone(),
            ..Self::default()
        }
    }

    fn begin(&mut self, Hold { key, grant, share, .. }: &Hold) {
        let semaphore = self.semaphores.entry(key.clone()).or_default();
        semaphore.held += size_of(*share);
        semaphore.holders.insert(grant.process, (*grant, size_of(*share)));
        self.was_exhausted |= semaphore.held >= self.size;
        if semaphore.held > self.size {
            let cite = |(grant, count): &(Grant, i64)| {
                let Grant { line, granted: time, process, .. } = *grant;
                EventRef { line, time, process }
                    .cite(format!("was granted {count} of {} permits", self.size))
            };
            let others =
                semaphore.holders.values().filter(|(other, _)| other != grant).take(MOST_CITED);
            let events = others.chain([&semaphore.holders[&grant.process]]).map(cite);
            let violation = Violation::new(Kind::TooManyHolders, key, events);
            self.report(key, grant.granted, violation);
        }
    }

    /// A lost or minted permit stays so, and so the span starts at the semaphore's first use.
    fn report(&mut self, key: &Key, time: u64, violation: Violation) {
        let span = Span::new(self.first_use.get(key).unwrap_or(0), time);
        let what = What::Contents { is_timed: self.expire, explained_by: None };
        self.tally.add(violation.kind, Incident::new(&key.name, span, what), || violation);
    }

    fn settle(&mut self, call: &Call, completion: Completion) {
        for key in call.keys.iter().filter(|_| !call.nested) {
            let (semaphore, process) =
                (self.semaphores.entry(key.clone()).or_default(), call.at.process);
            match (call.function, completion) {
                (Function::Acquire, Completion::Ok) => {
                    _ = semaphore.granted.insert(process, size_of(call.share))
                }
                (Function::Acquire, Completion::Fail) => {
                    semaphore.out_at_most -= size_of(call.share)
                }
                (Function::Release, Completion::Ok) => {
                    semaphore.out_at_most -= semaphore.granted.remove(&process).unwrap_or(0)
                }
                _ => _ = semaphore.granted.remove(&process),
            }
            if semaphore.out_at_most == 0
                && semaphore.holders.is_empty()
                && semaphore.granted.is_empty()
            {
                self.semaphores.remove(key);
            }
        }
    }

    fn count(&mut self, note: &HarnessNote, key: &str, available: Option<i64>) {
        let Some(available) = available else {
            self.tally.doubt = Some(format!(
                "the note on line {} does not say how many permits were available",
                note.line
            ));
            return;
        };
        self.was_counted = true;
        let key = self.names.key(key);
        let (held, out_at_most) =
            self.semaphores.get(&key).map_or((0, 0), |it| (it.held, it.out_at_most));
        let has_settled = self.lease.map(|lease| note.time - self.quiet_since >= lease);
        let least = self.size - if self.expire { held } else { out_at_most };
        let kind = match has_settled.unwrap_or(!self.expire) {
            _ if available > self.size - held => Kind::PermitMinted,
            _ if available >= least => return,
            true => Kind::PermitLost,
            false => {
                return self.tally.doubt =
                    Some("missing permits may still have been on their way back".into());
            }
        };
        let what = format!(
            "found {available} permits available, where {} to {} could be",
            least.max(0),
            self.size - held
        );
        let found = Exhibit { line: note.line, time: Some(note.time), process: None, what };
        self.report(&key, note.time, Violation::new(kind, &key, [found]));
    }
}

impl Checker for Permits {
    fn observe(&mut self, fact: &Fact<'_>) {
        match *fact {
            Fact::HoldBegan(hold) => self.begin(hold),
            Fact::HoldEnded(Hold { key, grant, .. }, _) => {
                if let Some(semaphore) = self.semaphores.get_mut(key) {
                    semaphore.held -=
                        semaphore.holders.remove(&grant.process).map_or(0, |(_, count)| count);
                }
            }
            Fact::Invoked(call) => {
                self.quiet_since = call.at.time;
                for key in call.keys.iter().filter(|_| call.is_waiter()) {
                    self.first_use.get_mut(key).get_or_insert(call.at.time);
                    self.semaphores.entry(key.clone()).or_default().out_at_most +=
                        size_of(call.share);
                }
            }
            Fact::Completed(&Response { call, at, completion, .. }) => {
                self.quiet_since = at.time;
                self.settle(call, completion);
            }
            Fact::Noted { note: ClientNote::Renew, at, .. } => self.quiet_since = at.time,
            Fact::Harness(note) if FaultWindows::changes_at(note) => self.quiet_since = note.time,
            Fact::Harness(note) => {
                if let Some(Note::Permits { key, available }) = &note.parsed {
                    self.count(note, key, *available);
                }
            }
            _ => {}
        }
    }

    fn tally(&mut self) -> &mut Tally {
        &mut self.tally
    }

    fn finish(mut self) -> Option<Tally> {
        let lacks = [
            (self.was_exhausted, "the permits were never all taken"),
            (self.was_counted, "the permits were never counted"),
        ];
        let lack = lacks
            .iter()
            .find(|(was, _)| self.is_recorded && !was)
            .map(|(_, doubt)| (*doubt).to_owned());
        self.tally.doubt = self.tally.doubt.or(lack);
        Some(self.tally)
    }
}
