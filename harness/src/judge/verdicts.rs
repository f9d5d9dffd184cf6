//! Sets the verdicts against the promises, after withdrawing those that the run cannot support.

use lockstorm_checkers::{Property, Verdict};

use super::{Judged, Promise, Summary};
use crate::outcome::Outcome;
use crate::scenario::{Override, Scenario, Strength};

impl Summary {
    pub(super) fn judge(&mut self) {
        self.void_findings();
        self.excuse_stall();
        for Override { property, strength, .. } in self.scenario.iter().flat_map(|it| &it.promises)
        {
            if *strength == Strength::MustHold && !self.properties.contains_key(property) {
                self.doubts.push(format!(
                    "{property} must hold, but this lock or object is not checked for it"
                ));
            }
        }
        // The promises assume that no other failover happens, so the run now tests none of them.
        let allows_failover = self.scenario.as_ref().is_none_or(Scenario::allows_failover);
        let unplanned = self.timeline.first_role_change().filter(|_| !allows_failover);
        if let Some(node) = unplanned {
            let doubt =
                format!("{} changed role although no fault called for it", node.escape_debug());
            let findings = self.properties.values_mut().map(|judged| &mut judged.finding);
            for finding in findings.filter(|finding| finding.verdict == Verdict::Valid) {
                (finding.verdict, finding.reason) = (Verdict::Unknown, Some(doubt.clone()));
            }
            self.doubts.push(doubt);
        }

        let any =
            |verdict| self.properties.values().any(|judged| judged.finding.verdict == verdict);
        self.verdict = [Verdict::Invalid, Verdict::Unknown]
            .into_iter()
            .find(|&verdict| any(verdict))
            .unwrap_or(Verdict::Valid);
        self.outcome = if unplanned.is_none() && self.properties.values().any(Judged::is_broken) {
            Outcome::Broken
        } else if any(Verdict::Unknown) || !self.doubts.is_empty() {
            Outcome::Inconclusive
        } else {
            Outcome::Kept
        };
    }

    /// What looks like a violation may be the fault of a driver that does not work.
    fn void_findings(&mut self) {
        let has_driver = self.scenario.as_ref().is_some_and(|it| it.driver.is_some());
        let doubt = match (self.timeline.is_void, self.grants) {
            (true, _) => "the run failed, so nothing that its driver said is held against the lock",
            (false, 0) if has_driver => {
                "the driver never held a lock; try `lockstorm check-driver`"
            }
            (false, _) => return,
        };
        for Judged { finding, .. } in self.properties.values_mut() {
            (finding.verdict, finding.violations) = (Verdict::Unknown, 0);
            (finding.figures, finding.evidence) = Default::default();
            finding.reason = Some(doubt.to_owned());
        }
        self.doubts = vec![doubt.to_owned()];
    }

    /// A machine that stands still is a pause that nobody planned. Any pause can lose updates, and
    /// can outlast the lease of a holder that knows no deadline.
    fn excuse_stall(&mut self) {
        let stall = self.timeline.longest_stall;
        let Some(scenario) = self.scenario.as_ref().filter(|it| stall >= it.knobs.lease / 3) else {
            return;
        };
        let is_excused = |property: Property| match property {
            Property::Exclusion | Property::Reentrancy | Property::TokenOrder => {
                scenario.has_no_deadline()
            }
            _ => property == Property::LostUpdates,
        };
        let mut any = false;
        for (_, judged) in
            self.properties.iter_mut().filter(|(it, judged)| is_excused(**it) && judged.is_broken())
        {
            (judged.promise, any) = (Some(Promise::STALLED), true);
        }
        self.doubts.extend(any.then(|| format!("the machine stood still for {stall:.1?}")));
    }
}
