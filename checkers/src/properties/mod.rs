//! One checker per property. Each makes one pass over the facts, with no search.

mod cleanup;
mod exclusion;
mod fairness;
mod fencing;
mod high_water;
mod liveness;
mod lost_updates;
mod lost_updates_fenced;
mod permits;
mod read_write;
mod reentrancy;
mod token_order;
mod token_runs;
mod weather;

use crate::evidence::Tally;
use crate::facts::Fact;
use crate::history::{Header, Workload};
use crate::objects::Objects;
use crate::report::Property;

pub(crate) trait Checker {
    fn observe(&mut self, fact: &Fact<'_>);
    /// `None` if the history cannot speak to the property.
    fn finish(self) -> Option<Tally>;
}

/// Fields, not trait objects: most facts concern few checkers, and the rest then cost nothing.
macro_rules! checkers {
    ($($module:ident :: $name:ident),+) => {
        pub(crate) struct Checkers {
            $($module: $module::$name,)+
        }

        impl Checkers {
            pub(crate) fn new(header: &Header) -> Self {
                Self { $($module: $module::$name::new(header),)+ }
            }

            pub(crate) fn observe(&mut self, fact: &Fact<'_>) {
                $(self.$module.observe(fact);)+
            }

            pub(crate) fn finish(self) -> impl Iterator<Item = (Property, Tally)> {
                let tallies = [$((Property::$name, self.$module.finish()),)+];
                tallies.into_iter().filter_map(|(property, tally)| Some((property, tally?)))
            }
        }
    };
}

checkers!(
    exclusion::Exclusion,
    fencing::Fencing,
    token_order::TokenOrder,
    lost_updates::LostUpdates,
    lost_updates_fenced::LostUpdatesFenced,
    reentrancy::Reentrancy,
    fairness::Fairness,
    liveness::Liveness,
    cleanup::Cleanup
);

/// The checkers of one workload.
pub(crate) enum Suite {
    Lock(Box<Checkers>),
    ReadWrite(Box<(read_write::ReadWrite, cleanup::Cleanup)>),
    Permits(Property, permits::Permits),
    Data(Property, Objects),
}

impl Suite {
    pub(crate) fn new(header: &Header) -> Self {
        match header.workload {
            Workload::Lock => Self::Lock(Checkers::new(header).into()),
            Workload::ReadWrite => Self::ReadWrite(
                (read_write::ReadWrite::new(header), cleanup::Cleanup::new(header)).into(),
            ),
            Workload::Permits(own) => Self::Permits(own, permits::Permits::new(header, own)),
            Workload::Data(own) => Self::Data(own, Objects::new(header, own)),
        }
    }

    pub(crate) fn observe(&mut self, fact: &Fact<'_>) {
        match self {
            Self::Lock(checkers) => checkers.observe(fact),
            Self::ReadWrite(both) => {
                both.0.observe(fact);
                both.1.observe(fact);
            }
            Self::Permits(_, checker) => checker.observe(fact),
            Self::Data(_, checker) => checker.observe(fact),
        }
    }

    pub(crate) fn finish(self) -> Vec<(Property, Tally)> {
        let tallies = match self {
            Self::Lock(checkers) => return checkers.finish().collect(),
            Self::ReadWrite(both) => {
                vec![(Property::ReadWrite, both.0.finish()), (Property::Cleanup, both.1.finish())]
            }
            Self::Permits(own, checker) => vec![(own, checker.finish())],
            Self::Data(own, checker) => vec![(own, checker.finish())],
        };
        tallies.into_iter().filter_map(|(property, tally)| Some((property, tally?))).collect()
    }
}

/// Whether a history can speak to a property of tokens.
#[derive(Default)]
struct TokenUse {
    declared: bool,
    seen: bool,
}

impl TokenUse {
    fn new(header: &Header) -> Self {
        Self { declared: header.declares("tokens"), seen: false }
    }

    fn admit(self, tally: Tally) -> Option<Tally> {
        let doubt = (!self.seen).then(|| "no grant carried a token".to_owned());
        (self.seen || self.declared).then_some(Tally { doubt, ..tally })
    }
}
