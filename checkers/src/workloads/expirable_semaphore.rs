//! A semaphore whose permits have leases, so a dead holder's permits must come back.

use super::Workload;
use super::common::permits::Permits;
use crate::history::Schema;
use crate::report::Property;

pub(super) const WORKLOAD: Workload = Workload {
    name: "expirable-semaphore",
    schema: Schema::Permits,
    validate: Permits::validate,
    checkers: |header| Box::new((Property::ExpirableSemaphore, Permits::with_leases(header))),
};
