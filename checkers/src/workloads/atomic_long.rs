//! A number that starts at zero, and must be linearizable.

use super::common::per_key::{KeyHistory, PerKey};
use super::common::register::{self, Action, Register, number};
use super::{Workload, needs_nothing};
use crate::history::Shape::{Flag, Nothing, Number, Pair};
use crate::history::{Schema, Signature};
use crate::jepsen::Operation;
use crate::report::Property;

pub(super) const WORKLOAD: Workload = Workload {
    name: "atomic-long",
    schema: Schema::Data(&[
        Signature::read("read", Number),
        Signature::write("write", Number, Nothing),
        Signature::write("add", Number, Number),
        Signature::write("cas", Pair, Flag),
    ]),
    validate: needs_nothing,
    checkers: |_| Box::new((Property::AtomicLong, PerKey::new(check))),
};

fn check(object: &mut KeyHistory<'_>) {
    let operations = object.ops.iter().map(register::operation);
    register::check(object, Register { initial: 0, action }, operations);
}

fn action(operation @ Operation { f, argument, result, .. }: &Operation) -> Option<Action> {
    match f.as_str() {
        "add" => Some(Action::Add(number(argument), result.as_ref().map(number))),
        _ => register::basic_action(operation),
    }
}
