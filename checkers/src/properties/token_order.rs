//! Token order: no hold's token is below that of a hold that began strictly earlier.
//!
//! Empty holds and holds without a token are skipped. It keeps one grant for each key.

use foldhash::HashMap;

use super::highest_token::StoredGrant;
use super::{Checker, TokenUse};
use crate::causes::{Incident, Span, What};
use crate::evidence::{Grant, Kind, Violation};
use crate::history::{Header, Key, KeyTable};
use crate::replay::{Fact, Hold};
use crate::tally::Tally;

#[derive(Default)]
pub(crate) struct TokenOrder {
    tokens: TokenUse,
    /// Each key's highest grant before `now`.
    highest: KeyTable<Option<StoredGrant>>,
    now: u64,
    /// Holds that begin at the same time are in no order, so these count only once time moves on.
    highest_now: HashMap<Key, Grant>,
    tally: Tally,
}

impl TokenOrder {
    pub(crate) fn new(header: &Header) -> Self {
        Self { tokens: TokenUse::new(header), ..Self::default() }
    }

    fn begin(&mut self, hold @ &Hold { ref key, grant, .. }: &Hold) {
        if std::mem::replace(&mut self.now, grant.granted) < grant.granted {
            for (key, grant) in self.highest_now.drain() {
                *self.highest.get_mut(&key) = StoredGrant::new(grant);
            }
            self.highest_now.shrink_to(16);
        }
        match self.highest.get(key).map(StoredGrant::grant) {
            Some(earlier) if earlier.token > grant.token => {
                let span = Span::new(earlier.invoked.min(grant.invoked), grant.granted);
                let incident =
                    Incident::new(&key.name, span, What::TokenOrder(earlier, hold.holder()));
                let (kind, key) = (Kind::TokenWentBack, key.clone());
                self.tally
                    .add(kind, incident, move || Violation::between(kind, &key, earlier, grant));
            }
            Some(earlier) if earlier.token == grant.token => {}
            _ => {
                let highest = self.highest_now.entry(key.clone()).or_insert(grant);
                *highest = if grant.token > highest.token { grant } else { *highest };
            }
        }
    }
}

impl Checker for TokenOrder {
    fn observe(&mut self, fact: &Fact<'_>) {
        match *fact {
            Fact::Acquired { grant, .. } => self.tokens.seen |= grant.token.is_some(),
            Fact::HoldBegan(hold) if hold.grant.token.is_some() => self.begin(hold),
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
