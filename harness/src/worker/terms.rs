//! What the harness may ask of a worker, and how it reads the answers.

use std::time::Duration;

use super::protocol::{Capability, Introduction};
use crate::scenario::{Scenario, Step};

/// How long past its wait a request may go unanswered, with no fault to excuse it.
const CALM_PATIENCE: Duration = Duration::from_secs(20);
/// A library without timeouts blocks for as long as a fault lasts, and may then retry for this long.
const RECOVERY_PATIENCE: Duration = Duration::from_secs(60);

#[derive(Clone, Copy)]
pub(super) struct Terms {
    pub(super) has_tokens: bool,
    pub(super) has_deadline: bool,
    /// In milliseconds, for a fixed lease whose deadline the driver does not tell.
    pub(super) assumed_lease: Option<u64>,
    pub(super) can_cancel: bool,
    pub(super) longest_wait: Duration,
    pub(super) patience: Duration,
}

/// Until the run begins.
impl Default for Terms {
    fn default() -> Self {
        Self {
            has_tokens: false,
            has_deadline: false,
            assumed_lease: None,
            can_cancel: false,
            longest_wait: Duration::MAX,
            patience: CALM_PATIENCE,
        }
    }
}

impl Terms {
    pub(super) fn new(scenario: &Scenario, driver: &Introduction) -> Self {
        let faults = scenario.steps.iter().filter(|step| matches!(step, Step::Fault { .. }));
        let patience = match faults.map(Step::duration).max() {
            Some(fault) => fault + scenario.slack() + RECOVERY_PATIENCE,
            None => CALM_PATIENCE,
        };
        let (knobs, has_deadline) = (&scenario.knobs, driver.declares(Capability::Deadline));
        Self {
            has_tokens: driver.declares(Capability::Tokens),
            has_deadline,
            assumed_lease: (knobs.fixed_lease && !has_deadline)
                .then_some(knobs.lease.as_millis() as u64),
            can_cancel: driver.declares(Capability::Cancel),
            longest_wait: scenario.longest_wait().unwrap_or(Duration::MAX),
            patience,
        }
    }
}
