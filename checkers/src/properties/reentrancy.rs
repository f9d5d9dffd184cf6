//! Reentrancy: no reentry is answered `busy`, and no release `not-owner`, before the hold's
//! deadline and before any `lost`. Nor does a release fail with an error before the first fault.
//!
//! A refusal of several keys counts once, and only if the caller held them all.

use super::{Checker, FaultWindows};
use crate::causes::Incident;
use crate::evidence::{Kind, Violation, quote};
use crate::history::{Function, Header, Refusal};
use crate::replay::{Fact, Response};
use crate::tally::Tally;

#[derive(Default)]
pub(crate) struct Reentrancy {
    is_recorded: bool,
    is_reentrant: bool,
    reentered: bool,
    faults: FaultWindows,
    tally: Tally,
}

impl Reentrancy {
    pub(crate) fn new(header: &Header) -> Self {
        let is_recorded = header.is_recorded();
        let is_reentrant = !is_recorded || header.declares("reentrant");
        Self { is_recorded, is_reentrant, faults: FaultWindows::new(header), ..Self::default() }
    }

    fn complete(&mut self, response @ &Response { call, at, .. }: &Response<'_>) {
        self.reentered |= self.is_reentrant && call.function == Function::Acquire && call.nested;
        if response.valid_holds.len() < call.keys.len() {
            return;
        }
        let (kind, request, reply) = match (call.function, response.refusal, response.error) {
            (Function::Acquire, Some(Refusal::Busy), _) if self.is_reentrant => {
                (Kind::ReentryRefused, "asked to reenter", "was told that the lock is busy".into())
            }
            // A lock that counts no entries may send a release twice in a fault, and does no harm.
            (Function::Release, Some(Refusal::NotOwner), _)
                if self.is_reentrant || self.faults.has_settled_by(call.at.time) =>
            {
                (
                    Kind::ReleaseRefused,
                    "asked to release",
                    "was told that it is not the owner".into(),
                )
            }
            // A connection that a fault broke can fail at its next use, however much later.
            (Function::Release, _, Some(error))
                if self.is_recorded && self.faults.never_disturbed() =>
            {
                (
                    Kind::ReleaseFailed,
                    "asked to release",
                    format!("got the error {}", quote(&error.into())),
                )
            }
            _ => return,
        };
        let (key, holder, invoked) = (call.keys[0].name.clone(), response.valid_holds[0], call.at);
        self.tally.add(kind, Incident::refused(&key, holder, invoked.time, at.time), move || {
            Violation::new(kind, &key, [holder.grant.cite(), invoked.cite(request), at.cite(reply)])
        });
    }
}

impl Checker for Reentrancy {
    fn observe(&mut self, fact: &Fact<'_>) {
        match *fact {
            Fact::Completed(response) => self.complete(response),
            Fact::Harness(note) => self.faults.observe(note),
            _ => {}
        }
    }

    fn tally(&mut self) -> &mut Tally {
        &mut self.tally
    }

    fn finish(self) -> Option<Tally> {
        (self.reentered || !self.tally.is_empty()).then_some(self.tally)
    }
}
