//! Checks each key of a data object by itself, and forgets it once it is sealed.
//!
//! A failed operation did not happen. One with an unknown outcome may happen at any time after its
//! invocation, or never, and accounts for its own element and no other.

use std::collections::BTreeMap;
use std::rc::Rc;

use crate::causes::{Incident, Span, What};
use crate::evidence::{Kind, Violation};
use crate::properties::Checker;
use crate::replay::{Fact, ObjectOp};
use crate::tally::Tally;

pub(crate) struct PerKey<F> {
    check: F,
    by_key: BTreeMap<Rc<str>, Vec<ObjectOp>>,
    tally: Tally,
}

/// One key's operations, in order of invocation, and where its findings go.
pub(crate) struct KeyHistory<'a> {
    key: &'a Rc<str>,
    /// A check sets this if the object relies on the server's clock.
    pub(crate) is_timed: bool,
    /// A check sets this if a process that is held up for so long can cause a violation.
    pub(crate) tolerated_delay: Option<u64>,
    pub(crate) ops: &'a [ObjectOp],
    pub(crate) tally: &'a mut Tally,
}

impl<'a> KeyHistory<'a> {
    pub(crate) fn all(
        &self,
        names: &'static [&str],
    ) -> impl DoubleEndedIterator<Item = &'a ObjectOp> + Clone + use<'a> {
        self.ops.iter().filter(|op| names.contains(&op.f))
    }

    pub(crate) fn succeeded(
        &self,
        names: &'static [&str],
    ) -> impl DoubleEndedIterator<Item = &'a ObjectOp> + Clone + use<'a> {
        self.all(names).filter(|op| op.is_ok())
    }

    pub(crate) fn report<'d>(&mut self, kind: Kind, proof: impl IntoIterator<Item = &'d ObjectOp>) {
        let violation = Violation::new(kind, self.key, proof.into_iter().map(ObjectOp::cite));
        let what = match kind {
            Kind::Unexpected => What::Unexplainable,
            Kind::Early => What::Timing,
            _ => What::Contents { is_timed: self.is_timed, explained_by: self.tolerated_delay },
        };
        let made = self.ops.first().map_or(0, |op| op.invoked.time);
        let span = Span::new(made, violation.time.unwrap_or(made));
        self.tally.add(kind, Incident::new(self.key, span, what), || violation);
    }

    pub(crate) fn doubt(&mut self, doubt: impl std::fmt::Display) {
        self.tally.doubt.get_or_insert_with(|| format!("key {:?} {doubt}", self.key));
    }
}

impl<F: Fn(&mut KeyHistory<'_>)> PerKey<F> {
    pub(crate) fn new(check: F) -> Self {
        Self { check, by_key: BTreeMap::new(), tally: Tally::default() }
    }

    fn check(&mut self, key: &Rc<str>, mut ops: Vec<ObjectOp>) {
        ops.sort_by_key(|op| op.invoked.line);
        *self.tally.figures.entry("keys").or_default() += 1;
        (self.check)(&mut KeyHistory {
            key,
            is_timed: false,
            tolerated_delay: None,
            ops: &ops,
            tally: &mut self.tally,
        });
    }
}

impl<F: Fn(&mut KeyHistory<'_>)> Checker for PerKey<F> {
    fn observe(&mut self, fact: &Fact<'_>) {
        match *fact {
            Fact::ObjectOp(op) => self.by_key.entry(op.key.clone()).or_default().push(op.clone()),
            Fact::Sealed(key) => {
                if let Some((key, ops)) = self.by_key.remove_entry(key) {
                    self.check(&key, ops);
                }
            }
            _ => {}
        }
    }

    fn tally(&mut self) -> &mut Tally {
        &mut self.tally
    }

    fn finish(mut self) -> Option<Tally> {
        std::mem::take(&mut self.by_key).into_iter().for_each(|(key, ops)| self.check(&key, ops));
        Some(self.tally)
    }
}
