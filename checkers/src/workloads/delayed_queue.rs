//! A queue with delays: each item arrives once, and never early.

use super::common::deliveries::{REMOVALS, check_losses, deliveries};
use super::common::expiry::earliest_expiry;
use super::common::first_after::FirstAfter;
use super::common::per_key::{KeyHistory, PerKey};
use super::{Workload, needs_nothing};
use crate::evidence::Kind;
use crate::history::Shape::{Nothing, Number, NumberAndDuration, NumberOrNull};
use crate::history::{Schema, Signature};
use crate::report::Property;

pub(super) const WORKLOAD: Workload = Workload {
    name: "delayed-queue",
    schema: Schema::Data(&[
        Signature::write("enqueue", NumberAndDuration, Nothing),
        Signature::write("dequeue", Nothing, NumberOrNull),
        Signature::write("take", Nothing, NumberOrNull),
        Signature::read("pending", Number),
    ]),
    validate: needs_nothing,
    checkers: |_| Box::new((Property::DelayedQueue, PerKey::new(|object| _ = check(object)))),
};

/// An item has no deadline to arrive by, so it counts as lost only once none is pending.
fn check(object: &mut KeyHistory<'_>) -> Option<()> {
    let deliveries = deliveries(object)?;
    let mut early = Vec::from_iter(
        deliveries
            .values()
            .filter(|(enqueue, removal)| removal.completed.time < earliest_expiry(enqueue)),
    );
    early.sort_by_key(|(_, removal)| removal.completed.line);
    early
        .into_iter()
        .for_each(|&(enqueue, removal)| object.report(Kind::Early, [enqueue, removal]));
    let empties = object.succeeded(REMOVALS).filter(|removal| removal.result.is_null());
    let empties = FirstAfter::new(empties.map(|empty| (empty, empty)));
    let all_moved = object.succeeded(&["pending"]).filter(|count| count.result == 0);
    let proofs = all_moved.filter_map(|count| Some((count, empties.after(Some(count))?)));
    check_losses(object, &deliveries, &FirstAfter::new(proofs));
    Some(())
}
