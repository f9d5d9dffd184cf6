//! Checks a collection that only grows: a read has every element that was acknowledged before it,
//! and none that nobody added.

use foldhash::HashSet;

use super::per_key::KeyHistory;
use super::writes::Writes;
use crate::evidence::Kind;
use crate::replay::ObjectOp;

pub(crate) fn elements(read: &ObjectOp) -> &[serde_json::Value] {
    read.result.as_array().map_or(&[], Vec::as_slice)
}

pub(crate) fn numbers(read: &ObjectOp) -> impl Iterator<Item = i64> {
    elements(read).iter().filter_map(serde_json::Value::as_i64)
}

pub(crate) fn check_members<'a>(
    object: &mut KeyHistory<'a>,
    adding: &'static [&str],
) -> Option<Writes<'a>> {
    let writes = Writes::of(object, adding)?;
    let mut adds = Vec::from_iter(object.succeeded(adding));
    adds.sort_by_key(|add| add.completed.time);
    let last_read = object.succeeded(&["read"]).next_back();
    if adds.last().is_some_and(|add| !last_read.is_some_and(|read| add.precedes(read))) {
        object.doubt("was not read after its last element was added");
    }
    // An element counts once, however many reads show it.
    let (mut lost, mut invented) = (HashSet::default(), HashSet::default());
    for read in object.succeeded(&["read"]) {
        let members = HashSet::from_iter(numbers(read));
        for member in numbers(read) {
            if !invented.contains(&member) && writes.trace(object, member, read).is_none() {
                invented.insert(member);
            }
        }
        let due = adds.iter().take_while(|add| add.precedes(read));
        let missing = due.filter(|add| !add.element().is_some_and(|it| members.contains(&it)));
        let is_last = last_read.is_some_and(|last| std::ptr::eq(last, read));
        for &add in missing
            .take(if is_last { usize::MAX } else { 1 })
            .filter(|add| lost.insert(add.element()))
        {
            object.report(Kind::LostAdd, [add, read]);
        }
    }
    Some(writes)
}
