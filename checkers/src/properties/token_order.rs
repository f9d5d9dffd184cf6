//! Token order: no hold's token is below that of a hold that began strictly earlier.
//!
//! Empty holds and holds without a token are skipped. It keeps two grants per key.

use foldhash::HashMap;

use super::highest_token::HighestToken;
use super::{Checker, TokenUse};
use crate::evidence::{Kind, Violation};
use crate::history::{Header, Key};
use crate::replay::Fact;
use crate::tally::Tally;

#[derive(Default)]
pub(crate) struct TokenOrder {
    tokens: TokenUse,
    highest: HashMap<Key, HighestToken>,
    tally: Tally,
}

impl TokenOrder {
    pub(crate) fn new(header: &Header) -> Self {
        Self { tokens: TokenUse::new(header), ..Self::default() }
    }
}

impl Checker for TokenOrder {
    fn observe(&mut self, fact: &Fact<'_>) {
        match *fact {
            Fact::Acquired { grant, .. } => self.tokens.seen |= grant.token.is_some(),
            Fact::HoldBegan(hold) if hold.grant.token.is_some() => {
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
        self.tokens.finish(self.tally)
    }
}
