//! A semaphore whose permits have no lease, so a dead holder keeps its own.

use super::Workload;
use super::common::permits::Permits;
use crate::history::Schema;
use crate::report::Property;

pub(super) const WORKLOAD: Workload = Workload {
    name: "semaphore",
    schema: Schema::Permits,
    validate: Permits::validate,
    checkers: |header| Box::new((Property::Semaphore, Permits::without_leases(header))),
};
