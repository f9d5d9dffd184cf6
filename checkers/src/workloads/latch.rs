//! A countdown latch: nobody passes before the count is zero, and everybody passes after.

use super::common::per_key::{KeyHistory, PerKey};
use super::common::register::{self, Action, Register, number};
use super::{Workload, needs_nothing};
use crate::history::Shape::{Flag, Nothing, Number};
use crate::history::{Schema, Signature};
use crate::jepsen::Operation;
use crate::replay::ObjectOp;
use crate::report::Property;

pub(super) const WORKLOAD: Workload = Workload {
    name: "latch",
    schema: Schema::Data(&[
        Signature::read("read", Number),
        Signature::write("set", Number, Flag),
        Signature::write("count-down", Nothing, Nothing),
        Signature::read("await", Flag),
    ]),
    validate: needs_nothing,
    checkers: |_| Box::new((Property::Latch, PerKey::new(check))),
};

fn check(object: &mut KeyHistory<'_>) {
    let operations = object.ops.iter().map(operation);
    register::check(object, Register { initial: 0, action }, operations);
}

/// A waiter that gave up shows only that the count was above zero at the end of its wait.
fn operation(op: &ObjectOp) -> Operation {
    let waited = op.wait.filter(|_| op.f == "await" && op.result == false).unwrap_or(0);
    let mut operation = register::operation(op);
    operation.invoked.order = op.invoked.time.saturating_add(waited).min(op.completed.time);
    operation
}

fn action(operation: &Operation) -> Option<Action> {
    match (operation.f.as_str(), &operation.result) {
        ("await" | "set", Some(result)) if *result == false => Some(Action::IsNot(0)),
        ("await", Some(_)) => Some(Action::Is(0)),
        ("set", _) => Some(Action::Swap(0, number(&operation.argument))),
        ("count-down", _) => Some(Action::CountDown),
        _ => register::basic_action(operation),
    }
}
