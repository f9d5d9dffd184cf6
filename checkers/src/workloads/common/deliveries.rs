//! Queues: every item comes out once, and none that did not go in.
//!
//! An item is lost if it never came out, although the queue was later seen empty or, if it is a
//! plain one, a later item came out. Each removal with an unknown outcome by then excuses one item.

use foldhash::HashMap;

use super::first_after::FirstAfter;
use super::per_key::KeyHistory;
use super::writes::Writes;
use crate::evidence::Kind;
use crate::history::Completion;
use crate::replay::ObjectOp;

const ENQUEUE: &[&str] = &["enqueue"];
pub(crate) const REMOVALS: &[&str] = &["dequeue", "take"];

/// For each item that came out, its enqueue and its removal.
pub(crate) type Deliveries<'a> = HashMap<i64, (&'a ObjectOp, &'a ObjectOp)>;

pub(crate) fn deliveries<'a>(object: &mut KeyHistory<'a>) -> Option<Deliveries<'a>> {
    let (writes, mut deliveries) = (Writes::of(object, ENQUEUE)?, Deliveries::default());
    for removal in object.succeeded(REMOVALS) {
        let Some(item) = removal.result.as_i64() else { continue };
        match deliveries.get(&item) {
            Some(&(enqueue, first)) => object.report(Kind::Duplicate, [enqueue, first, removal]),
            None => deliveries.extend(
                writes.trace(object, item, removal).map(|enqueue| (item, (enqueue, removal))),
            ),
        }
    }
    Some(deliveries)
}

/// Each of `proofs` shows that whatever went in before it is gone.
pub(crate) fn check_losses(
    object: &mut KeyHistory<'_>,
    deliveries: &Deliveries<'_>,
    proofs: &FirstAfter<'_>,
) {
    let mut gone = Vec::new();
    for enqueue in object.succeeded(ENQUEUE) {
        match proofs.after(Some(enqueue)) {
            _ if enqueue.element().is_some_and(|item| deliveries.contains_key(&item)) => {}
            Some(proof) => gone.push((enqueue, proof)),
            None => object.doubt("was not emptied after its last item went in"),
        }
    }
    gone.sort_by_key(|(_, proof)| proof.completed.time);
    let mut excuses =
        object.all(REMOVALS).filter(|it| it.completion == Completion::Info).peekable();
    for (lost, proof) in gone {
        if excuses.next_if(|removal| removal.invoked.time <= proof.completed.time).is_none() {
            object.report(Kind::LostAdd, [lost, proof]);
        }
    }
}
