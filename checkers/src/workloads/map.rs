//! A map. Each key must be linearizable, and a replica may lag but not invent a value.

use super::common::per_key::{KeyHistory, PerKey};
use super::common::register::{self, Action, NIL, Register, number};
use super::common::writes::Writes;
use super::{Workload, needs_nothing};
use crate::history::Shape::{Flag, Nothing, Number, NumberOrNull, Pair};
use crate::history::{Schema, Signature};
use crate::jepsen::Operation;
use crate::report::Property;

pub(super) const WORKLOAD: Workload = Workload {
    name: "map",
    schema: Schema::Data(&[
        Signature::read("read", NumberOrNull),
        Signature::write("write", NumberOrNull, Nothing),
        Signature::write("cas", Pair, Flag),
        Signature::write("locked-write", Number, Nothing),
        Signature::read("replica-read", NumberOrNull),
    ]),
    validate: needs_nothing,
    checkers: |_| Box::new((Property::Map, PerKey::new(check))),
};

fn check(object: &mut KeyHistory<'_>) {
    let operations = object.ops.iter().map(register::operation);
    register::check(object, Register { initial: NIL, action }, operations);
    check_replicas(object);
}

fn action(operation: &Operation) -> Option<Action> {
    match operation.f.as_str() {
        "locked-write" => Some(Action::Write(number(&operation.argument))),
        _ => register::basic_action(operation),
    }
}

fn check_replicas(object: &mut KeyHistory<'_>) -> Option<()> {
    object.all(&["replica-read"]).next()?;
    let writes = Writes::of(object, &["write", "locked-write", "cas"])?;
    for read in object.succeeded(&["replica-read"]) {
        read.result.as_i64().and_then(|value| writes.trace(object, value, read));
    }
    Some(())
}
