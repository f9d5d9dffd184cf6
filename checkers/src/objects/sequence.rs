//! Sets and lists, which only grow: a read has all that was acknowledged before it, and nothing
//! that nobody added. A list's reads also agree on one order, which fits real time.

use foldhash::HashSet;

use super::Case;
use super::elements::Origins;
use crate::deeds::Deed;
use crate::evidence::Kind;

fn elements(read: &Deed) -> &[serde_json::Value] {
    read.result.as_array().map_or(&[], Vec::as_slice)
}

fn numbers(read: &Deed) -> impl Iterator<Item = i64> {
    elements(read).iter().filter_map(serde_json::Value::as_i64)
}

pub(super) fn check_set(case: &mut Case<'_>) -> Option<()> {
    check_members(case, &["add"]).map(drop)
}

fn check_members<'a>(case: &mut Case<'a>, adding: &'static [&str]) -> Option<Origins<'a>> {
    let origins = Origins::of(case, adding)?;
    let mut adds = Vec::from_iter(case.succeeded(adding));
    adds.sort_by_key(|add| add.completed.time);
    let last_read = case.succeeded(&["read"]).next_back();
    if adds.last().is_some_and(|add| !last_read.is_some_and(|read| add.precedes(read))) {
        case.doubt("was not read after its last element was added");
    }
    // An element counts once, however many reads show it.
    let (mut lost, mut invented) = (HashSet::default(), HashSet::default());
    for read in case.succeeded(&["read"]) {
        let members = HashSet::from_iter(numbers(read));
        for member in numbers(read) {
            if !invented.contains(&member) && origins.trace(case, member, read).is_none() {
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
            case.accuse(Kind::LostAdd, [add, read]);
        }
    }
    Some(origins)
}

pub(super) fn check_list(case: &mut Case<'_>) -> Option<()> {
    let origins = check_members(case, &["append"])?;
    let mut reads = Vec::from_iter(case.succeeded(&["read"]));
    let longest = *reads.iter().max_by_key(|read| elements(read).len())?;
    for &read in reads.iter().filter(|read| !elements(longest).starts_with(elements(read))).take(1)
    {
        case.accuse(Kind::Diverged, [read, longest]);
    }

    let (mut seen, mut latest): (_, Option<&Deed>) = (HashSet::default(), None);
    for (value, append) in numbers(longest).filter_map(|value| Some((value, origins.get(value)?))) {
        match latest {
            _ if !seen.insert(value) => case.accuse(Kind::Duplicate, [append, longest]),
            Some(ahead) if append.precedes(ahead) => {
                case.accuse(Kind::Reordered, [append, ahead, longest])
            }
            Some(ahead) if ahead.invoked.time > append.invoked.time => {}
            _ => latest = Some(append),
        }
    }

    // What one read has shown is there for every later one, even if it was never acknowledged.
    reads.sort_by_key(|read| read.completed.time);
    let (mut ended, mut fullest): (_, Option<&Deed>) = (reads.iter().peekable(), None);
    for read in case.succeeded(&["read"]) {
        while let Some(&earlier) = ended.next_if(|earlier| earlier.precedes(read)) {
            fullest = fullest.into_iter().chain([earlier]).max_by_key(|it| elements(it).len());
        }
        if let Some(fuller) = fullest.filter(|it| elements(it).len() > elements(read).len()) {
            case.accuse(Kind::Diverged, [fuller, read]);
            break;
        }
    }
    Some(())
}
