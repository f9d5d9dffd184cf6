//! Fencing: no two processes get the same token; no grant's token is below one whose `ok` came
//! strictly before that grant was invoked; and no reentry's token is below its grant's.
//!
//! Acquires without a token, or with an unknown outcome, are skipped. Each process that waits or
//! holds has a floor, and a token under it is a violation whether or not it is also a repeat. So
//! tokens under every floor are forgotten, and memory follows what is open. A process that
//! never comes back keeps its floor, so of the older tokens above it only the numbers are kept.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;

use super::highest_token::{HighestToken, StoredGrant};
use super::token_ranges::TokenRanges;
use super::{Checker, TokenUse};
use crate::causes::Incident;
use crate::evidence::{Grant, Kind, Violation};
use crate::history::{EventRef, Function, Header, Key, KeyTable};
use crate::replay::{Fact, Response};
use crate::tally::Tally;

/// How many of a key's highest tokens keep their grants, as evidence.
const RECENT: usize = 1024;

#[derive(Default)]
pub(crate) struct Fencing {
    tokens: TokenUse,
    keys: HashMap<Key, Tokens>,
    /// The highest grant of each key that nobody holds or waits for.
    idle: KeyTable<Option<StoredGrant>>,
    tally: Tally,
}

impl Fencing {
    pub(crate) fn new(header: &Header) -> Self {
        Self { tokens: TokenUse::new(header), ..Self::default() }
    }

    /// Once a key has no floor left, only its highest grant matters.
    fn drop_floor(&mut self, key: &Key, at: EventRef, applies: impl Fn(&Floor) -> bool) {
        let Some(tokens) = self.keys.get_mut(key) else { return };
        if !tokens.floors.get(&at.process).is_some_and(applies) {
            return;
        }
        tokens.set_floor(at.process, None);
        if tokens.floors.is_empty() {
            tokens.forget_below_floors(at.time);
            let highest = tokens.highest.only();
            if tokens.given.values().all(|given| Some(*given) == highest.map(|it| (it, None))) {
                if let Some(highest) = highest {
                    *self.idle.get_mut(key) = StoredGrant::new(highest);
                }
                self.keys.remove(key);
            }
        }
    }
}

fn report(tally: &mut Tally, key: &Key, earlier: Option<Grant>, later: Grant) {
    let went_back = earlier.is_some_and(|it| it.token != later.token);
    let (kind, key) =
        (if went_back { Kind::TokenWentBack } else { Kind::RepeatedToken }, key.name.clone());
    tally.add(kind, Incident::token(&key, earlier, later, later.granted), move || match earlier {
        Some(earlier) => Violation::between(kind, &key, earlier, later),
        None => Violation::new(kind, &key, [later.cite()]),
    });
}

#[derive(Default)]
struct Tokens {
    highest: HighestToken,
    /// For each token, its grants to at most two different processes.
    given: BTreeMap<u64, (Grant, Option<Grant>)>,
    /// Older tokens, without their grants. Their owners cannot repeat them unnoticed.
    older: TokenRanges,
    /// The size of `given` after it was last compacted.
    compacted_to: usize,
    floors: HashMap<u64, Floor>,
    floors_by_token: BTreeSet<(Option<u64>, u64)>,
}

/// The lowest token that a process may be given next.
#[derive(Clone, Copy)]
enum Floor {
    /// The highest token when the process invoked its acquire.
    Waiting(Option<Grant>),
    /// The process's own grant.
    Holding(Grant),
}

impl Floor {
    fn grant(self) -> Option<Grant> {
        match self {
            Self::Waiting(highest) => highest,
            Self::Holding(own) => Some(own),
        }
    }

    fn token(self) -> Option<u64> {
        self.grant()?.token
    }
}

impl Tokens {
    fn starting_at(highest: Option<StoredGrant>) -> Self {
        let mut tokens = Self::default();
        highest.and_then(|it| tokens.admit(it.grant()));
        tokens
    }

    fn set_floor(&mut self, process: u64, floor: Option<Floor>) {
        if let Some(old) = self.floors.remove(&process) {
            self.floors_by_token.remove(&(old.token(), process));
        }
        if let Some(floor) = floor {
            self.floors.insert(process, floor);
            self.floors_by_token.insert((floor.token(), process));
        }
    }

    /// Records a token, and returns the earlier grant that it conflicts with.
    fn admit(&mut self, grant: Grant) -> Option<Grant> {
        let token = grant.token?;
        let floor = self.floors.get(&grant.process).and_then(|floor| floor.grant());
        let (first, second) = self.given.entry(token).or_insert((grant, None));
        let repeated = if first.process == grant.process {
            *second
        } else {
            second.get_or_insert(grant);
            Some(*first)
        };
        self.highest.add(grant);
        floor.filter(|floor| floor.token > grant.token).or(repeated)
    }

    fn forget_below_floors(&mut self, now: u64) {
        let next_floor = self.highest.before(now).and_then(|highest| highest.token);
        let lowest =
            self.floors_by_token.first().map_or(next_floor, |&(token, _)| token.min(next_floor));
        while let Some(oldest) =
            self.given.first_entry().filter(|entry| Some(*entry.key()) < lowest)
        {
            oldest.remove();
        }
        self.older.forget_below(lowest);
        if self.given.len() > 2 * self.compacted_to.max(RECENT) {
            self.compact(next_floor);
        }
    }

    fn compact(&mut self, next_floor: Option<u64>) {
        let recent = self.given.keys().nth_back(RECENT).copied().min(next_floor);
        self.given.retain(|&token, (first, _)| {
            let floor = self.floors.get(&first.process);
            let stays = Some(token) >= recent || floor.is_some_and(|it| it.token() <= Some(token));
            if !stays {
                self.older.insert(token);
            }
            stays
        });
        self.compacted_to = self.given.len();
    }
}

impl Checker for Fencing {
    fn observe(&mut self, fact: &Fact<'_>) {
        match *fact {
            Fact::Invoked(call) if call.function == Function::Acquire => {
                for key in &call.keys {
                    let tokens = self
                        .keys
                        .entry(key.clone())
                        .or_insert_with(|| Tokens::starting_at(self.idle.get(key)));
                    if !tokens.floors.contains_key(&call.at.process) {
                        let floor = Floor::Waiting(tokens.highest.before(call.at.time));
                        tokens.set_floor(call.at.process, Some(floor));
                    }
                }
            }
            Fact::Acquired { key, grant, outer, .. } => {
                self.tokens.seen |= grant.token.is_some();
                let Some(tokens) = self.keys.get_mut(key) else { return };
                let earlier = tokens.admit(grant);
                if earlier.is_some() || grant.token.is_some_and(|it| tokens.older.contains(it)) {
                    report(&mut self.tally, key, earlier, grant);
                }
                if outer.is_none() {
                    tokens.set_floor(grant.process, Some(Floor::Holding(grant)));
                }
                tokens.forget_below_floors(grant.granted);
            }
            Fact::Completed(Response { call, at, .. }) if call.function == Function::Acquire => {
                for key in &call.keys {
                    self.drop_floor(key, *at, |it| matches!(it, Floor::Waiting(_)));
                }
            }
            Fact::Released { key, at } => self.drop_floor(key, at, |_| true),
            _ => {}
        }
    }

    fn tally(&mut self) -> &mut Tally {
        &mut self.tally
    }

    fn finish(self) -> Option<Tally> {
        self.tokens.finish(self.tally)
    }
}
