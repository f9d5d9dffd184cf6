//! The grant with the highest token.

use std::num::NonZeroU64;

use crate::evidence::Grant;
use crate::history::NodeSet;

/// A grant with a token, in as few bytes as will hold it. Every key keeps one for ever.
#[derive(Clone, Copy)]
pub(super) struct StoredGrant {
    line: NonZeroU64,
    process: u64,
    invoked: u64,
    granted: u64,
    token: u64,
    servers: NodeSet,
}

impl StoredGrant {
    pub(super) fn new(
        Grant { process, line, invoked, granted, token, servers, .. }: Grant,
    ) -> Option<Self> {
        Some(Self {
            line: NonZeroU64::new(line)?,
            process,
            invoked,
            granted,
            token: token?,
            servers,
        })
    }

    pub(super) fn grant(self) -> Grant {
        let Self { line, process, invoked, granted, token, servers } = self;
        Grant {
            process,
            line: line.get(),
            invoked,
            granted,
            ended: None,
            token: Some(token),
            servers,
        }
    }
}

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

    /// The grant, if there is just one to remember.
    pub(super) fn only(&self) -> Option<Grant> {
        self.settled.xor(self.latest)
    }

    pub(super) fn add(&mut self, grant: Grant) {
        let settled = self.before(grant.granted);
        if grant.token > self.latest.or(settled).and_then(|highest| highest.token) {
            self.latest = Some(grant);
        }
    }
}
