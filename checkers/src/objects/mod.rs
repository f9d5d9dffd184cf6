//! The checkers of data objects. Each key is checked by itself, and forgotten once it is sealed.
//!
//! A failed operation did not happen. One with an unknown outcome may happen at any time after its
//! invocation, or never, and accounts for its own element and no other.

mod cell;
mod elements;
mod expiry;
mod queue;
mod sequels;
mod sequence;
mod staleness;

use std::collections::BTreeMap;

use crate::deeds::Deed;
use crate::evidence::{Kind, Tally, Violation};
use crate::facts::Fact;
use crate::history::{Header, Key};
use crate::properties::Checker;
use crate::report::Property;

pub(crate) struct Objects {
    object: Property,
    staleness: u64,
    by_key: BTreeMap<Key, Vec<Deed>>,
    tally: Tally,
}

/// One key's operations, in order of invocation, and where its findings go.
struct Case<'a> {
    key: &'a str,
    deeds: &'a [Deed],
    tally: &'a mut Tally,
}

impl<'a> Case<'a> {
    fn all(
        &self,
        names: &'static [&str],
    ) -> impl DoubleEndedIterator<Item = &'a Deed> + Clone + use<'a> {
        self.deeds.iter().filter(|deed| names.contains(&deed.f))
    }

    fn succeeded(
        &self,
        names: &'static [&str],
    ) -> impl DoubleEndedIterator<Item = &'a Deed> + Clone + use<'a> {
        self.all(names).filter(|deed| deed.is_ok())
    }

    fn accuse<'d>(&mut self, kind: Kind, proof: impl IntoIterator<Item = &'d Deed>) {
        self.tally.add(|| Violation::new(kind, self.key, proof.into_iter().map(Deed::cite)));
    }

    fn doubt(&mut self, doubt: impl std::fmt::Display) {
        self.tally.doubt.get_or_insert_with(|| format!("key {:?} {doubt}", self.key));
    }
}

impl Objects {
    pub(crate) fn new(header: &Header, object: Property) -> Self {
        Self {
            object,
            staleness: header.params.staleness.unwrap_or(0),
            by_key: BTreeMap::new(),
            tally: Tally::default(),
        }
    }

    fn check(&mut self, key: &str, mut deeds: Vec<Deed>) {
        deeds.sort_by_key(|deed| deed.invoked.line);
        *self.tally.figures.entry("keys").or_default() += 1;
        let case = &mut Case { key, deeds: &deeds, tally: &mut self.tally };
        match self.object {
            Property::Set => _ = sequence::check_set(case),
            Property::List => _ = sequence::check_list(case),
            Property::Queue => _ = queue::check_queue(case),
            Property::DelayedQueue => _ = queue::check_delayed(case),
            Property::CachedMap => _ = staleness::check_cache(case, self.staleness),
            object => {
                // The search would find the same fault, and explain it less well.
                if expiry::finds_outlived(case) != Some(true) {
                    cell::check(case, object);
                }
                staleness::check_replicas(case);
            }
        }
    }
}

impl Checker for Objects {
    fn observe(&mut self, fact: &Fact<'_>) {
        match *fact {
            Fact::Did(deed) => self.by_key.entry(deed.key.clone()).or_default().push(deed.clone()),
            Fact::Sealed(key) => {
                self.by_key.remove(key).into_iter().for_each(|deeds| self.check(key, deeds))
            }
            _ => {}
        }
    }

    fn finish(mut self) -> Option<Tally> {
        std::mem::take(&mut self.by_key)
            .into_iter()
            .for_each(|(key, deeds)| self.check(&key, deeds));
        Some(self.tally)
    }
}
