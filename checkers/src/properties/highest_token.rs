//! The grant with the highest token.

use crate::evidence::Grant;

/// Grants with equal times are in no order, so one counts only for questions about a later time.
#[derive(Default)]
pub(super) struct HighestToken {
    settled: Option<Grant>,
    latest: Option<Grant>,
}

impl HighestToken {
    /// Times must not decrease from one call to the next.
    pub(super) fn before(&mut self, time: u64) -> Option<Grant> {
        if let Some(latest) = self.latest.take_if(|latest| latest.granted < time) {
            self.settled = Some(latest);
        }
        self.settled
    }

    pub(super) fn add(&mut self, grant: Grant) {
        let settled = self.before(grant.granted);
        if grant.token > self.latest.or(settled).and_then(|highest| highest.token) {
            self.latest = Some(grant);
        }
    }
}
