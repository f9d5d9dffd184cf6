//! Token order: no hold's token is below that of a hold that began strictly earlier.
//!
//! Empty holds and holds without a token are skipped. It keeps two grants per key.

use foldhash::HashMap;

use super::high_water::HighWater;
use super::{Checker, TokenUse};
use crate::evidence::{Kind, Tally, Violation};
use crate::facts::Fact;
use crate::history::{Header, Key};

#[derive(Default)]
pub(super) struct TokenOrder {
    tokens: TokenUse,
    highest: HashMap<Key, HighWater>,
    tally: Tally,
}

impl TokenOrder {
    pub(super) fn new(header: &Header) -> Self {
        Self { tokens: TokenUse::new(header), ..Self::default() }
    }
}

impl Checker for TokenOrder {
    fn observe(&mut self, fact: &Fact<'_>) {
        match *fact {
            Fact::Acquired { grant, .. } => self.tokens.seen |= grant.token.is_some(),
            Fact::Began(hold) if hold.grant.token.is_some() => {
                let (key, grant) = (&hold.key, hold.grant);
                let highest = self.highest.entry(key.clone()).or_default();
                if let Some(earlier) =
                    highest.before(grant.granted).filter(|earlier| earlier.token > grant.token)
                {
                    self.tally.add(|| Violation::between(Kind::TokenWentBack, key, earlier, grant));
                }
                highest.add(grant);
            }
            _ => {}
        }
    }

    fn finish(self) -> Option<Tally> {
        self.tokens.admit(self.tally)
    }
}
