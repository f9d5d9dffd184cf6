//! A register that must be linearizable, and whose values must expire on time.

use super::common::expiry::{earliest_expiry, latest_expiry};
use super::common::per_key::{KeyHistory, PerKey};
use super::common::register::{self, Action, NIL, Register, number};
use super::common::writes::Writes;
use super::{Workload, needs_nothing};
use crate::evidence::Kind;
use crate::history::Shape::{Flag, Nothing, NumberAndDuration, NumberOrNull, Pair};
use crate::history::{Completion, Schema, Signature};
use crate::jepsen::{EventOrder, Operation};
use crate::replay::ObjectOp;
use crate::report::Property;

pub(super) const WORKLOAD: Workload = Workload {
    name: "bucket",
    schema: Schema::Data(&[
        Signature::read("read", NumberOrNull),
        Signature::write("write", NumberOrNull, Nothing),
        Signature::write("cas", Pair, Flag),
        Signature::write("write-for", NumberAndDuration, Nothing),
    ]),
    validate: needs_nothing,
    checkers: |_| Box::new((Property::Bucket, PerKey::new(check))),
};

fn check(object: &mut KeyHistory<'_>) {
    object.is_timed = true;
    // The search would find the same violation, and explain it less well.
    if check_expired_reads(object) == Some(true) {
        return;
    }
    let expiring = object.all(&["write-for"]).filter(|it| it.completion != Completion::Fail);
    let operations = object.ops.iter().map(register::operation).chain(expiring.map(expiry));
    register::check(object, Register { initial: NIL, action }, operations);
}

fn action(operation: &Operation) -> Option<Action> {
    match operation.f.as_str() {
        "write-for" => Some(Action::Write(number(&operation.argument[0]))),
        "expire" => Some(Action::Expire(number(&operation.argument[0]))),
        _ => register::basic_action(operation),
    }
}

/// The removal of a value at the end of its time to live, unless it has been replaced. If the
/// write's outcome is unknown, so is the time of the removal.
fn expiry(write: &ObjectOp) -> Operation {
    let at = |order| EventOrder { order, line: write.invoked.line };
    Operation {
        f: "expire".to_owned(),
        invoked: at(earliest_expiry(write)),
        completed: at(latest_expiry(write, write)),
        ..register::operation(write)
    }
}

/// Reports each read of a value after its time to live, and returns whether there was one.
fn check_expired_reads(object: &mut KeyHistory<'_>) -> Option<bool> {
    object.all(&["write-for"]).next()?;
    let writes = Writes::of(object, &["write", "write-for", "cas"])?;
    let reads = object.succeeded(&["read", "cas"]).filter_map(|read| {
        let seen = if read.result == true { &read.argument[0] } else { &read.result };
        Some((seen.as_i64()?, read))
    });
    let (confirmed, mut found) = (writes.confirmations(reads.clone()), false);
    for (value, read) in reads {
        if let Some(write) = writes.get(value).filter(|write| write.f == "write-for")
            && confirmed.get(&value).is_some_and(|it| read.invoked.time > latest_expiry(write, it))
        {
            object.report(Kind::StaleRead, [write, read]);
            found = true;
        }
    }
    Some(found)
}
