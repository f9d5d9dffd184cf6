//! Queues: every item comes out once, and none that did not go in. A plain queue keeps their order,
//! and a delayed one their delays.
//!
//! An item is lost if it never came out, although the queue was later seen empty or, if it is a plain
//! one, a later item came out. Each removal with an unknown outcome by then excuses one item.

use foldhash::HashMap;

use super::Case;
use super::elements::Origins;
use super::expiry::earliest_expiry;
use super::sequels::Sequels;
use crate::deeds::Deed;
use crate::evidence::Kind;
use crate::measures::Completion;

const ENQUEUE: &[&str] = &["enqueue"];
const REMOVALS: &[&str] = &["dequeue", "take"];

/// An item's way in, and its way out.
type Passages<'a> = HashMap<i64, (&'a Deed, &'a Deed)>;

pub(super) fn check_queue(case: &mut Case<'_>) -> Option<()> {
    let passages = passages(case)?;
    let empties = case.succeeded(REMOVALS).filter(|removal| removal.result.is_null());
    let mut ahead =
        Vec::from_iter(passages.values().copied().filter(|(enqueue, _)| enqueue.is_ok()));
    ahead.sort_by_key(|(enqueue, _)| enqueue.completed.line);
    // Finding nothing is like taking an item that went in at that moment.
    let mut behind =
        Vec::from_iter(passages.values().copied().chain(empties.map(|empty| (empty, empty))));
    behind.sort_by_key(|(enqueue, _)| enqueue.invoked.line);
    check_losses(case, &passages, &Sequels::new(behind.iter().copied()));

    let (mut ahead, mut last_out) = (ahead.into_iter().peekable(), None);
    for (enqueue, removal) in behind {
        while let Some(passage) = ahead.next_if(|(earlier, _)| earlier.precedes(enqueue)) {
            last_out = last_out
                .into_iter()
                .chain([passage])
                .max_by_key(|(_, out): &(_, &Deed)| out.invoked.time);
        }
        if let Some((earlier, late)) = last_out.filter(|(_, late)| removal.precedes(late)) {
            let own = (!std::ptr::eq(enqueue, removal)).then_some(enqueue);
            case.accuse(Kind::Reordered, own.into_iter().chain([earlier, removal, late]));
        }
    }
    Some(())
}

/// No time is set for an item to arrive. All have arrived once none is pending.
pub(super) fn check_delayed(case: &mut Case<'_>) -> Option<()> {
    let passages = passages(case)?;
    let mut early = Vec::from_iter(
        passages
            .values()
            .filter(|(enqueue, removal)| removal.completed.time < earliest_expiry(enqueue)),
    );
    early.sort_by_key(|(_, removal)| removal.completed.line);
    early.into_iter().for_each(|&(enqueue, removal)| case.accuse(Kind::Early, [enqueue, removal]));
    let empties = case.succeeded(REMOVALS).filter(|removal| removal.result.is_null());
    let empties = Sequels::new(empties.map(|empty| (empty, empty)));
    let all_moved = case.succeeded(&["pending"]).filter(|count| count.result == 0);
    let proofs = all_moved.filter_map(|count| Some((count, empties.after(Some(count))?)));
    check_losses(case, &passages, &Sequels::new(proofs));
    Some(())
}

fn passages<'a>(case: &mut Case<'a>) -> Option<Passages<'a>> {
    let (origins, mut passages) = (Origins::of(case, ENQUEUE)?, Passages::default());
    for removal in case.succeeded(REMOVALS) {
        let Some(item) = removal.result.as_i64() else { continue };
        match passages.get(&item) {
            Some(&(enqueue, first)) => case.accuse(Kind::Duplicate, [enqueue, first, removal]),
            None => passages.extend(
                origins.trace(case, item, removal).map(|enqueue| (item, (enqueue, removal))),
            ),
        }
    }
    Some(passages)
}

/// Each of `proofs` shows that whatever went in before it is gone.
fn check_losses(case: &mut Case<'_>, passages: &Passages<'_>, proofs: &Sequels<'_>) {
    let mut gone = Vec::new();
    for enqueue in case.succeeded(ENQUEUE) {
        match proofs.after(Some(enqueue)) {
            _ if enqueue.element().is_some_and(|item| passages.contains_key(&item)) => {}
            Some(proof) => gone.push((enqueue, proof)),
            None => case.doubt("was not emptied after its last item went in"),
        }
    }
    gone.sort_by_key(|(_, proof)| proof.completed.time);
    let mut excuses = case.all(REMOVALS).filter(|it| it.completion == Completion::Info).peekable();
    for (lost, proof) in gone {
        if excuses.next_if(|removal| removal.invoked.time <= proof.completed.time).is_none() {
            case.accuse(Kind::LostAdd, [lost, proof]);
        }
    }
}
