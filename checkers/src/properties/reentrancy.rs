//! Reentrancy: no reentry is answered `busy`, and no release `not-owner`, before the hold's
//! deadline and before any `lost`.
//!
//! A refusal of several keys counts once, and only if the caller held them all.

use super::Checker;
use crate::evidence::{Kind, Violation};
use crate::history::{Function, Header, Refusal};
use crate::replay::Fact;
use crate::tally::Tally;

#[derive(Default)]
pub(crate) struct Reentrancy {
    is_not_reentrant: bool,
    reentered: bool,
    tally: Tally,
}

impl Reentrancy {
    pub(crate) fn new(header: &Header) -> Self {
        let is_not_reentrant = header.is_recorded() && !header.declares("reentrant");
        Self { is_not_reentrant, ..Self::default() }
    }
}

impl Checker for Reentrancy {
    fn observe(&mut self, fact: &Fact<'_>) {
        let Fact::Completed(response) = *fact else { return };
        let call = response.call;
        self.reentered |= call.function == Function::Acquire && call.nested;
        let (kind, request, reply) = match (call.function, response.refusal) {
            (Function::Acquire, Some(Refusal::Busy)) => {
                (Kind::ReentryRefused, "asked to reenter", "was told that the lock is busy")
            }
            (Function::Release, Some(Refusal::NotOwner)) => {
                (Kind::ReleaseRefused, "asked to release", "was told that it is not the owner")
            }
            _ => return,
        };
        if response.valid_grants.len() == call.keys.len() {
            self.tally.add(|| {
                let events = [
                    response.valid_grants[0].cite(),
                    call.at.cite(request),
                    response.at.cite(reply),
                ];
                Violation::new(kind, &call.keys[0], events)
            });
        }
    }

    fn finish(self) -> Option<Tally> {
        (!self.is_not_reentrant && (self.reentered || self.tally.count > 0)).then_some(self.tally)
    }
}
