//! Token order: no hold's token is below that of a hold that began strictly earlier.
//!
//! Empty holds and holds without a token are skipped. It keeps two grants per key.

use std::collections::HashMap;

use super::{Checker, HighWater, Tally};
use crate::history::Key;
use crate::holds::Fact;
use crate::report::Property;

#[derive(Default)]
pub(super) struct TokenOrder {
    highest: HashMap<Key, HighWater>,
    tally: Tally,
}

impl Checker for TokenOrder {
    fn observe(&mut self, fact: &Fact<'_>) {
        let Fact::Began(hold) = *fact else { return };
        if hold.grant.token.is_none() {
            return;
        }
        let highest = self.highest.entry(hold.key.clone()).or_default();
        if let Some(earlier) =
            highest.before(hold.grant.granted).filter(|earlier| earlier.token > hold.grant.token)
        {
            self.tally.add(&hold.key, earlier, hold.grant);
        }
        highest.add(hold.grant);
    }

    fn finish(self: Box<Self>) -> (Property, Tally) {
        (Property::TokenOrder, self.tally)
    }
}
