//! One checker per property. Each makes one pass over the facts, with no search.

mod cleanup;
mod exclusion;
mod fairness;
mod fencing;
mod high_water;
mod liveness;
mod lost_updates;
mod lost_updates_fenced;
mod reentrancy;
mod token_order;
mod token_runs;
mod weather;

use crate::evidence::Tally;
use crate::facts::Fact;
use crate::history::Header;
use crate::report::Property;

trait Checker {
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
