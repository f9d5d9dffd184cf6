//! Decides a run's outcome from each violation's cause and each property's promise.

use lockstorm_checkers::{Cause, Failover, Property, Verdict};

use super::promises::is_promised_through_failover;
use super::{Judged, Summary, limit_behind, waiver_of};
use crate::outcome::Outcome;
use crate::scenario::{Override, Scenario, Strength};
use crate::text::{moment, plain};

const OVERLOADED: &str = "the machine was too busy, which explains a violation";

impl Summary {
    pub(super) fn judge(&mut self, failovers: &[Failover], has_tried_the_lock: bool) {
        let has_driver = self.scenario.as_ref().is_some_and(|it| it.driver.is_some());
        if has_driver && self.grants == 0 && !has_tried_the_lock && !self.timeline.is_void {
            self.doubt_the_driver();
        }
        let is_unplanned = |failover: &&Failover| {
            self.scenario.as_ref().is_some_and(|it| !failover.planned || !it.allows_failover())
        };
        let unplanned = failovers.iter().find(is_unplanned);
        for (&property, judged) in &mut self.properties {
            judged.is_broken =
                is_broken(self.scenario.as_ref(), property, judged, unplanned.is_some());
        }
        self.doubt_overload();
        self.doubt_unchecked_promises();
        if let Some(failover) = unplanned {
            self.doubt_unplanned(failover);
        }

        let any =
            |verdict| self.properties.values().any(|judged| judged.finding.verdict == verdict);
        self.verdict = [Verdict::Invalid, Verdict::Unknown]
            .into_iter()
            .find(|&verdict| any(verdict))
            .unwrap_or(Verdict::Valid);
        self.outcome = if self.properties.values().any(|judged| judged.is_broken) {
            Outcome::Broken
        } else if any(Verdict::Unknown) || !self.doubts.is_empty() {
            Outcome::Inconclusive
        } else {
            Outcome::Kept
        };
    }

    /// A driver that never got as far as Redis is more likely set up wrongly than its lock broken.
    fn doubt_the_driver(&mut self) {
        let doubt = "the driver never held a lock; try `lockstorm check-driver`";
        self.doubts = vec![doubt.to_owned()];
        for Judged { finding, .. } in self.properties.values_mut() {
            (finding.verdict, finding.violations) = (Verdict::Unknown, 0);
            (finding.causes, finding.figures, finding.evidence) = Default::default();
            finding.reason = Some(doubt.to_owned());
        }
    }

    fn doubt_overload(&mut self) {
        let counts = |(&property, judged): (&Property, &Judged)| {
            judged.finding.causes.contains_key(&Cause::Overload)
                && self.scenario.as_ref().and_then(|it| waiver_of(it, property)).is_none()
        };
        if self.properties.iter().any(counts) {
            self.doubts.push(OVERLOADED.to_owned());
        }
    }

    fn doubt_unchecked_promises(&mut self) {
        for Override { property, strength, .. } in self.scenario.iter().flat_map(|it| &it.promises)
        {
            if *strength == Strength::MustHold && !self.properties.contains_key(property) {
                self.doubts.push(format!(
                    "{property} must hold, but this lock or object is not checked for it"
                ));
            }
        }
    }

    /// Promises that assume no failover have not been tested by a run that had one.
    fn doubt_unplanned(&mut self, Failover { node, promoted, .. }: &Failover) {
        let doubt = format!(
            "{} changed role at {}, in an unplanned failover",
            plain(node),
            moment(*promoted)
        );
        if self.scenario.as_ref().is_some_and(Scenario::allows_failover) {
            return self.warnings.push(doubt);
        }
        let findings = self.properties.values_mut().map(|judged| &mut judged.finding);
        for finding in findings.filter(|finding| finding.verdict == Verdict::Valid) {
            (finding.verdict, finding.reason) = (Verdict::Unknown, Some(doubt.clone()));
        }
        self.doubts.push(doubt);
    }
}

/// Without a scenario, every property must hold.
fn is_broken(
    scenario: Option<&Scenario>,
    property: Property,
    Judged { finding, promise, .. }: &Judged,
    had_unplanned_failover: bool,
) -> bool {
    if property == Property::Invariant {
        return finding.verdict == Verdict::Invalid;
    }
    let Some((scenario, promise)) = scenario.zip(promise.as_ref()) else {
        return finding.violations > finding.causes.get(&Cause::Overload).copied().unwrap_or(0);
    };
    let must_hold = promise.strength == Strength::MustHold;
    finding.causes.keys().any(|cause| match cause {
        Cause::Lock => waiver_of(scenario, property).is_none(),
        Cause::Overload => false,
        Cause::Failover if had_unplanned_failover && !scenario.allows_failover() => {
            must_hold && is_promised_through_failover(scenario, property)
        }
        // What one fault may do to a property is no excuse for what another did.
        _ => {
            must_hold
                || waiver_of(scenario, property).is_none()
                    && limit_behind(scenario, property, *cause, None).is_none()
        }
    })
}
