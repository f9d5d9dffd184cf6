//! What a scenario promises. This comes from the scenario alone, and the checkers never see it.

use std::borrow::Cow;

use lockstorm_checkers::Property;
use serde::Serialize;

use super::KnownLimit;
use super::known_limits::{failover_limit, known_limit};
use crate::scenario::{Override, Scenario, Strength};

#[derive(Clone, Debug, Serialize)]
pub struct Promise {
    #[serde(rename = "promise")]
    pub strength: Strength,
    #[serde(rename = "promise_reason")]
    pub reason: Cow<'static, str>,
}

impl Promise {
    const fn may_break(reason: &'static str) -> Self {
        Self { strength: Strength::MayBreak, reason: Cow::Borrowed(reason) }
    }

    const fn must_hold(reason: &'static str) -> Self {
        Self { strength: Strength::MustHold, reason: Cow::Borrowed(reason) }
    }
}

pub fn waiver_of(scenario: &Scenario, property: Property) -> Option<&Override> {
    override_of(scenario, property).filter(|it| it.strength == Strength::MayBreak)
}

fn override_of(scenario: &Scenario, property: Property) -> Option<&Override> {
    scenario.promises.iter().rfind(|asked| asked.property == property)
}

pub fn promise(scenario: &Scenario, property: Property) -> Promise {
    use Property::*;
    if property == Invariant {
        return Promise::must_hold("it is the app's own check");
    }
    if let Some(asked) = override_of(scenario, property) {
        return Promise { strength: asked.strength, reason: asked.reason.clone().into() };
    }
    Promise::must_hold(match known_limit(scenario, property) {
        Some(_) if is_expected_safe(scenario, property) => "--expect safe asks for it",
        Some(KnownLimit { reason, .. }) => return Promise::may_break(reason),
        None if scenario.nemeses.is_empty() => "no fault is injected",
        None if matches!(property, Liveness | Cleanup) => {
            "whatever a fault strands has a lease, and no clock jumps"
        }
        None if scenario.survives_failover()
            && scenario.allows_failover()
            && known_limit(scenario, TokenOrder).is_none() =>
        {
            "the lock declares that it survives a failover, and is left as it comes"
        }
        None if !scenario.workload.is_lock() => {
            "no fault here makes Redis forget what it acknowledged"
        }
        None if known_limit(scenario, TokenOrder).is_some() => match property {
            Fencing | LostUpdatesFenced => "token counters have no lease to end",
            _ => "every lease ends before a server that forgot it is back",
        },
        None if scenario.allows_failover() => {
            "every replica acknowledges a grant, so whichever is promoted has it"
        }
        None => "no server forgets, and a key outlives its holder's deadline",
    })
}

/// Whether the setup, or the user, says that `property` holds through any failover.
pub(super) fn is_promised_through_failover(scenario: &Scenario, property: Property) -> bool {
    override_of(scenario, property).map_or_else(
        || {
            is_expected_safe(scenario, property)
                || is_safety(scenario, property) && failover_limit(scenario, property).is_none()
        },
        |asked| asked.strength == Strength::MustHold,
    )
}

fn is_expected_safe(scenario: &Scenario, property: Property) -> bool {
    scenario.knobs.expect_safe && is_safety(scenario, property)
}

fn is_safety(scenario: &Scenario, property: Property) -> bool {
    use Property::*;
    match scenario.workload.is_lock() {
        true => matches!(property, Exclusion | Fencing | TokenOrder | LostUpdatesFenced),
        false => property != Cleanup,
    }
}
