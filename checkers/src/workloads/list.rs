//! A list that only grows. Its reads must agree on one order, which fits real time.

use foldhash::HashSet;

use super::common::members::{check_members, elements, numbers};
use super::common::per_key::{KeyHistory, PerKey};
use super::{Workload, needs_nothing};
use crate::evidence::Kind;
use crate::history::Shape::{Nothing, Number, Numbers};
use crate::history::{Schema, Signature};
use crate::replay::ObjectOp;
use crate::report::Property;

pub(super) const WORKLOAD: Workload = Workload {
    name: "list",
    schema: Schema::Data(&[
        Signature::write("append", Number, Nothing),
        Signature::read("read", Numbers),
    ]),
    validate: needs_nothing,
    checkers: |_| Box::new((Property::List, PerKey::new(|object| _ = check(object)))),
};

fn check(object: &mut KeyHistory<'_>) -> Option<()> {
    let writes = check_members(object, &["append"])?;
    let mut reads = Vec::from_iter(object.succeeded(&["read"]));
    let longest = *reads.iter().max_by_key(|read| elements(read).len())?;
    for &read in reads.iter().filter(|read| !elements(longest).starts_with(elements(read))).take(1)
    {
        object.report(Kind::Diverged, [read, longest]);
    }

    let (mut seen, mut latest): (_, Option<&ObjectOp>) = (HashSet::default(), None);
    for (value, append) in numbers(longest).filter_map(|value| Some((value, writes.get(value)?))) {
        match latest {
            _ if !seen.insert(value) => object.report(Kind::Duplicate, [append, longest]),
            Some(ahead) if append.precedes(ahead) => {
                object.report(Kind::Reordered, [append, ahead, longest])
            }
            Some(ahead) if ahead.invoked.time > append.invoked.time => {}
            _ => latest = Some(append),
        }
    }

    // What one read has shown is there for every later one, even if it was never acknowledged.
    reads.sort_by_key(|read| read.completed.time);
    let (mut ended, mut fullest): (_, Option<&ObjectOp>) = (reads.iter().peekable(), None);
    for read in object.succeeded(&["read"]) {
        while let Some(&earlier) = ended.next_if(|earlier| earlier.precedes(read)) {
            fullest = fullest.into_iter().chain([earlier]).max_by_key(|it| elements(it).len());
        }
        if let Some(fuller) = fullest.filter(|it| elements(it).len() > elements(read).len()) {
            object.report(Kind::Diverged, [fuller, read]);
            break;
        }
    }
    Some(())
}
