//! Smaller versions of a scenario, the smallest first. Every try costs a real run, so the fault
//! nearest the violation is tried alone before any halving.

use std::time::Duration;

use crate::nemesis::{Fault, Shape};
use crate::scenario::{Scenario, Step};
use crate::setup::key_name;

/// This is enough for the grants and the contention that make a run conclusive.
const SHORTEST_CALM: Duration = Duration::from_secs(1);

/// Where the violation was seen.
pub struct ViolationSite {
    pub key: String,
    /// How many faults had begun by then.
    pub faults_before: usize,
}

/// Counts the steps that do something, the clients, the keys and the time. No candidate has more of
/// any of them.
pub fn size(scenario: &Scenario) -> [u128; 4] {
    let actions = scenario.steps.iter().filter(|step| !is_calm(step)).count();
    let knobs = &scenario.knobs;
    [
        actions as u128,
        knobs.concurrency as u128,
        knobs.keys as u128,
        scenario.planned_time().as_millis(),
    ]
}

pub fn candidates(scenario: &Scenario, site: &ViolationSite) -> Vec<Scenario> {
    let places = |keep: fn(&Step) -> bool| {
        Vec::from_iter((0..scenario.steps.len()).filter(|&index| keep(&scenario.steps[index])))
    };
    let (actions, faults) = (places(|step| !is_calm(step)), places(|step| step.fault().is_some()));
    let suspects = &faults[..site.faults_before.min(faults.len())];
    let mut selections = Vec::from_iter(
        [1, 0, 2].map(|count| suspects[suspects.len().saturating_sub(count)..].to_vec()),
    );
    let until_the_violation = faults
        .get(suspects.len())
        .map_or(actions.len(), |next| actions.partition_point(|it| it < next));
    selections.push(actions[..until_the_violation].to_vec());
    let mut chunk = actions.len().div_ceil(2);
    while chunk > 0 {
        let without = |start: usize| {
            [&actions[..start], &actions[(start + chunk).min(actions.len())..]].concat()
        };
        selections.extend((0..actions.len()).step_by(chunk).rev().map(without));
        chunk /= 2;
    }

    let knobs = &scenario.knobs;
    let with_keys = |it: &Scenario, keys| with_keys(it, keys, &site.key);
    let fewer_steps = selections.iter().map(|kept| with_steps(scenario, kept, true));
    let smallest = fewer_steps.clone().take(1).map(|it| with_keys(&with_clients(&it, 2), 1));
    let fewer_keys = [1, 2, knobs.keys / 2].map(|keys| with_keys(scenario, keys.max(1)));
    let fewer_clients =
        [2, 3, 4, knobs.concurrency / 4, knobs.concurrency / 2, knobs.concurrency - 1]
            .map(|clients| with_clients(scenario, clients.max(2)));
    // Some failures need their time, as a long hold does.
    let as_long = selections.iter().map(|kept| with_steps(scenario, kept, false));
    let all = smallest.chain(fewer_steps).chain(fewer_keys).chain(fewer_clients);
    let mut candidates = Vec::new();
    for mut candidate in all.chain(as_long).chain([with_steps(scenario, &actions, true)]) {
        candidate.knobs.time_limit = candidate.planned_time().max(Duration::from_secs(1));
        let (before, after) = (size(scenario), size(&candidate));
        if after != before && after.iter().zip(before).all(|(after, before)| *after <= before) {
            candidates.extend(candidate.scripted().ok().filter(|it| !candidates.contains(it)));
        }
    }
    candidates
}

fn is_calm(step: &Step) -> bool {
    matches!(step, Step::Calm { .. })
}

/// Keeps the calms, and of the other steps those at `kept`.
fn with_steps(scenario: &Scenario, kept: &[usize], shortens_calms: bool) -> Scenario {
    let mut steps: Vec<Step> = Vec::new();
    for (index, step) in scenario.steps.iter().enumerate() {
        match (steps.last_mut(), step) {
            (Some(Step::Calm { duration }), Step::Calm { duration: more }) => *duration += *more,
            _ if is_calm(step) || kept.contains(&index) => steps.push(step.clone()),
            _ => {}
        }
    }
    let mut needed = SHORTEST_CALM;
    for step in steps.iter_mut().filter(|_| shortens_calms) {
        needed = match step {
            Step::Calm { duration } => {
                *duration = needed.min(*duration);
                SHORTEST_CALM
            }
            Step::LongHold { duration, .. } => *duration + SHORTEST_CALM,
            Step::Fault { fault, .. } => fault.least_calm_after(scenario).max(SHORTEST_CALM),
        };
    }
    Scenario { steps, ..scenario.clone() }
}

fn with_clients(scenario: &Scenario, clients: usize) -> Scenario {
    let mut smaller = scenario.clone();
    let knobs = &mut smaller.knobs;
    knobs.concurrency = knobs.concurrency.min(clients);
    knobs.workers = knobs.workers.min(knobs.concurrency);
    let count = knobs.workers;
    for step in smaller.steps.iter_mut().filter(|_| count < scenario.knobs.workers) {
        match step {
            Step::Fault { fault: Fault { shape: Shape::Aimed { worker, .. }, .. }, .. } => {
                *worker %= count
            }
            Step::Fault {
                fault:
                    Fault {
                        shape: Shape::Clients { workers } | Shape::OneWayClients { workers, .. },
                        ..
                    },
                ..
            } => *workers = vec![workers[0] % count],
            _ => {}
        }
    }
    smaller
}

/// The key of the violation becomes the first.
fn with_keys(scenario: &Scenario, keys: usize, violated: &str) -> Scenario {
    let mut smaller = scenario.clone();
    if keys >= scenario.knobs.keys {
        return smaller;
    }
    smaller.knobs.keys = keys;
    for step in &mut smaller.steps {
        if let Step::LongHold { key, .. }
        | Step::Fault { fault: Fault { shape: Shape::Aimed { key, .. }, .. }, .. } = step
        {
            *key = key_name(if key == violated { 0 } else { keys - 1 });
        }
    }
    smaller
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::setup::{Knobs, Lock, Topology};

    fn minute(seed: u64) -> Scenario {
        let nemeses = "partition,latency,pause-client,reset";
        let knobs = Knobs { time_limit: Duration::from_secs(60), ..Knobs::DEFAULT };
        Scenario::new(Lock::FAIR, Topology::Sentinel, nemeses, seed, knobs).unwrap()
    }

    #[test]
    fn taking_the_first_candidate_that_still_fails_ends_at_just_what_the_failure_needs() {
        let fails = |it: &Scenario| {
            ["latency", "reset"].iter().all(|name| it.nemesis_list().contains(name))
                && it.knobs.concurrency >= 5
                && it.knobs.keys >= 2
        };
        for seed in 0..10 {
            let mut scenario = minute(seed);
            let site = |it: &Scenario| ViolationSite {
                key: "b".into(),
                faults_before: it.faults().count(),
            };
            while let Some(smaller) =
                candidates(&scenario, &site(&scenario)).into_iter().find(fails)
            {
                scenario = smaller;
            }
            assert_eq!(size(&scenario)[..3], [2, 5, 2], "seed {seed}");
            assert_eq!(scenario.nemesis_list(), "reset,latency");
        }
    }

    #[test]
    fn the_first_candidate_is_the_suspect_alone_with_two_clients_on_one_key() {
        let scenario = minute(1);
        let first = &candidates(&scenario, &ViolationSite { key: "a".into(), faults_before: 3 })[0];
        assert_eq!(size(first)[..3], [1, 2, 1]);
        assert_eq!(first.nemeses, [scenario.faults().nth(2).unwrap().nemesis]);
    }
}
