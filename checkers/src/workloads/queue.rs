//! A queue: no item is lost, duplicated or reordered.

use super::common::deliveries::{REMOVALS, check_losses, deliveries};
use super::common::first_after::FirstAfter;
use super::common::per_key::{KeyHistory, PerKey};
use super::{Workload, needs_nothing};
use crate::evidence::Kind;
use crate::history::Shape::{Nothing, Number, NumberOrNull};
use crate::history::{Schema, Signature};
use crate::replay::ObjectOp;
use crate::report::Property;

pub(super) const WORKLOAD: Workload = Workload {
    name: "queue",
    schema: Schema::Data(&[
        Signature::write("enqueue", Number, Nothing),
        Signature::write("dequeue", Nothing, NumberOrNull),
        Signature::write("take", Nothing, NumberOrNull),
    ]),
    validate: needs_nothing,
    checkers: |_| Box::new((Property::Queue, PerKey::new(|object| _ = check(object)))),
};

fn check(object: &mut KeyHistory<'_>) -> Option<()> {
    let deliveries = deliveries(object)?;
    let empties = object.succeeded(REMOVALS).filter(|removal| removal.result.is_null());
    let mut ahead =
        Vec::from_iter(deliveries.values().copied().filter(|(enqueue, _)| enqueue.is_ok()));
    ahead.sort_by_key(|(enqueue, _)| enqueue.completed.line);
    // Finding nothing is like taking an item that went in at that moment.
    let mut behind =
        Vec::from_iter(deliveries.values().copied().chain(empties.map(|empty| (empty, empty))));
    behind.sort_by_key(|(enqueue, _)| enqueue.invoked.line);
    check_losses(object, &deliveries, &FirstAfter::new(behind.iter().copied()));

    let (mut ahead, mut last_out) = (ahead.into_iter().peekable(), None);
    for (enqueue, removal) in behind {
        while let Some(delivery) = ahead.next_if(|(earlier, _)| earlier.precedes(enqueue)) {
            last_out = last_out
                .into_iter()
                .chain([delivery])
                .max_by_key(|(_, out): &(_, &ObjectOp)| out.invoked.time);
        }
        if let Some((earlier, late)) = last_out.filter(|(_, late)| removal.precedes(late)) {
            let own = (!std::ptr::eq(enqueue, removal)).then_some(enqueue);
            object.report(Kind::Reordered, own.into_iter().chain([earlier, removal, late]));
        }
    }
    Some(())
}
