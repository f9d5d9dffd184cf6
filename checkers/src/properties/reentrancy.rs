//! Reentrancy: no reentry is answered `busy`, and no release `not-owner`, before the hold's
//! deadline and before any `lost`.
//!
//! A refusal of several keys counts once, and only if the caller held them all.

use super::Checker;
use crate::evidence::{Kind, Tally, Violation};
use crate::facts::Fact;
use crate::history::{Function, Header, Refusal};

#[derive(Default)]
pub(super) struct Reentrancy {
    /// A driver that is not reentrant promises neither.
    disclaimed: bool,
    reentered: bool,
    tally: Tally,
}

impl Reentrancy {
    pub(super) fn new(header: &Header) -> Self {
        let disclaimed = header.is_recorded() && !header.declares("reentrant");
        Self { disclaimed, ..Self::default() }
    }
}

impl Checker for Reentrancy {
    fn observe(&mut self, fact: &Fact<'_>) {
        let Fact::Completed(answer) = *fact else { return };
        let call = answer.call;
        self.reentered |= call.function == Function::Acquire && call.nested;
        let (kind, request, reply) = match (call.function, answer.refusal) {
            (Function::Acquire, Some(Refusal::Busy)) => {
                (Kind::ReentryRefused, "asked to reenter", "was told that the lock is busy")
            }
            (Function::Release, Some(Refusal::NotOwner)) => {
                (Kind::ReleaseRefused, "asked to release", "was told that it is not the owner")
            }
            _ => return,
        };
        if answer.valid_grants.len() == call.keys.len() {
            self.tally.add(|| {
                let events =
                    [answer.valid_grants[0].cite(), call.at.cite(request), answer.at.cite(reply)];
                Violation::new(kind, &call.keys[0], events)
            });
        }
    }

    fn finish(self) -> Option<Tally> {
        (!self.disclaimed && (self.reentered || self.tally.count > 0)).then_some(self.tally)
    }
}
