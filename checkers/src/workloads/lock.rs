//! An exclusive lock, which is checked for every property in `properties/`.

use super::{Suite, Workload, needs_nothing};
use crate::history::{Header, Schema};
use crate::properties::{
    Cleanup, Exclusion, Fairness, Fencing, Liveness, LostUpdates, LostUpdatesFenced, Reentrancy,
    TokenOrder,
};
use crate::report::Property;

pub(super) const WORKLOAD: Workload =
    Workload { name: "lock", schema: Schema::Exclusive, validate: needs_nothing, checkers };

fn checkers(header: &Header) -> Box<dyn Suite> {
    let suite = (Property::Exclusion, Exclusion::new(header))
        .and(Property::Fencing, Fencing::new(header))
        .and(Property::TokenOrder, TokenOrder::new(header))
        .and(Property::LostUpdates, LostUpdates::default())
        .and(Property::LostUpdatesFenced, LostUpdatesFenced::new())
        .and(Property::Reentrancy, Reentrancy::new(header))
        .and(Property::Fairness, Fairness::new(header))
        .and(Property::Liveness, Liveness::new(header))
        .and(Property::Cleanup, Cleanup::new(header));
    Box::new(suite)
}
