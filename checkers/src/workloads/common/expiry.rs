//! Bounds, on the history's clock, for the end of a time to live or a delay that the server times.

use crate::replay::ObjectOp;

/// The clocks may drift apart by 1%, and the server's counts in whole milliseconds.
fn tolerance(duration: u64) -> u64 {
    duration / 100 + 2_000_000
}

/// The soonest that its time to live, or its delay, can be over.
pub(crate) fn earliest_expiry(write: &ObjectOp) -> u64 {
    write.invoked.time.saturating_add(write.duration().saturating_sub(tolerance(write.duration())))
}

/// The latest that its time to live can be over, if it was written by the end of `confirmation`.
pub(crate) fn latest_expiry(write: &ObjectOp, confirmation: &ObjectOp) -> u64 {
    confirmation
        .completed
        .time
        .saturating_add(write.duration())
        .saturating_add(tolerance(write.duration()))
}
