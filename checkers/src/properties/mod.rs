//! One checker for each property of a lock. Each makes one pass over the facts, with no search.

mod cleanup;
mod exclusion;
mod fairness;
mod fault_windows;
mod fencing;
mod free_keys;
mod highest_token;
mod last_use;
mod late_claims;
mod liveness;
mod lost_updates;
mod lost_updates_fenced;
mod progress;
mod reentrancy;
mod token_order;
mod token_ranges;
mod waits;

pub(crate) use cleanup::Cleanup;
pub(crate) use exclusion::Exclusion;
pub(crate) use fairness::Fairness;
pub(crate) use fault_windows::FaultWindows;
pub(crate) use fencing::Fencing;
pub(crate) use liveness::Liveness;
pub(crate) use lost_updates::LostUpdates;
pub(crate) use lost_updates_fenced::LostUpdatesFenced;
pub(crate) use reentrancy::Reentrancy;
pub(crate) use token_order::TokenOrder;

use crate::history::Header;
use crate::replay::Fact;
use crate::tally::Tally;

pub(crate) trait Checker {
    fn observe(&mut self, fact: &Fact<'_>);
    fn tally(&mut self) -> &mut Tally;
    /// Returns `None` if the property does not apply to this history.
    fn finish(self) -> Option<Tally>;
}

/// The token properties apply only if the driver declared tokens, or a grant had one.
#[derive(Default)]
struct TokenUse {
    declared: bool,
    seen: bool,
}

impl TokenUse {
    fn new(header: &Header) -> Self {
        Self { declared: header.declares("tokens"), seen: false }
    }

    fn finish(self, mut tally: Tally) -> Option<Tally> {
        tally.doubt = (!self.seen).then(|| "no grant carried a token".to_owned());
        (self.seen || self.declared).then_some(tally)
    }
}
