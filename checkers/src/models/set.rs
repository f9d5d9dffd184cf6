//! Jepsen's set check: the final read has every acknowledged add, and nothing never attempted.

use foldhash::HashSet;
use serde_json::Value;

use super::Partitions;
use super::machine::unknown_function;
use crate::evidence::{Kind, Violation, quote};
use crate::history::{Completion, HistoryError};
use crate::jepsen::Operation;
use crate::tally::Tally;

pub(super) fn check(partitions: &Partitions) -> Result<Tally, HistoryError> {
    let mut tally = Tally::default();
    for (key, operations) in partitions {
        check_one(key, operations, &mut tally)?;
    }
    Ok(tally)
}

fn check_one(key: &str, operations: &[Operation], tally: &mut Tally) -> Result<(), HistoryError> {
    if let Some(other) = operations.iter().find(|it| it.f != "add" && it.f != "read") {
        return Err(unknown_function(other, "add and read"));
    }
    let succeeded =
        |f| operations.iter().filter(move |it| it.f == f && it.completion == Completion::Ok);
    let Some(read) = succeeded("read").next_back() else {
        tally.doubt = Some("a set was never read".to_owned());
        return Ok(());
    };
    let members = match &read.result {
        None => &[][..],
        Some(Value::Array(members)) => members,
        Some(_) => return Err(read.error("a read of a set must give its elements")),
    };
    let violation = |kind, element, add: Option<&Operation>, what| {
        let added = add.map(|add| add.cite(add.completed, format!("added {}", quote(element))));
        let seen = read.cite(read.completed, format!("read the set {what} {}", quote(element)));
        let id = format!("{key}:{}", quote(element));
        Violation { id, ..Violation::new(kind, key, added.into_iter().chain([seen])) }
    };
    let present = HashSet::from_iter(members);
    for add in succeeded("add").filter(|add| !present.contains(add.value())) {
        if add.completed.order < read.invoked.order {
            tally.add_without_cause(|| violation(Kind::LostAdd, add.value(), Some(add), "without"));
        } else {
            let line = add.completed.line;
            tally.doubt = Some(format!("the add of line {line} ended after the last read began"));
        }
    }
    let adds = operations.iter().filter(|it| it.f == "add");
    let attempted = HashSet::from_iter(adds.map(Operation::value));
    for member in members.iter().filter(|member| !attempted.contains(member)) {
        tally.add_without_cause(|| violation(Kind::Unexpected, member, None, "with"));
    }
    Ok(())
}
