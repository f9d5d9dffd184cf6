//! A set that only grows.

use super::common::members::check_members;
use super::common::per_key::{KeyHistory, PerKey};
use super::{Workload, needs_nothing};
use crate::history::Shape::{Nothing, Number, Numbers};
use crate::history::{Schema, Signature};
use crate::report::Property;

pub(super) const WORKLOAD: Workload = Workload {
    name: "set",
    schema: Schema::Data(&[
        Signature::write("add", Number, Nothing),
        Signature::read("read", Numbers),
    ]),
    validate: needs_nothing,
    checkers: |_| Box::new((Property::Set, PerKey::new(check))),
};

fn check(object: &mut KeyHistory<'_>) {
    check_members(object, &["add"]);
}
