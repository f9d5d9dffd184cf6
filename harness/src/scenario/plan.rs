//! Draws a scenario's steps from its seed.
//!
//! Random timing almost never catches a lock at its weakest, so rounds of aimed faults and of
//! random ones take turns. The first round is aimed, and is played whatever the time limit.

use std::collections::BTreeMap;
use std::time::Duration;

use rand::rngs::StdRng;
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};

use super::{Scenario, Step};
use crate::nemesis::{Fault, Nemesis, RandomTargets, Script, Shape};
use crate::setup::key_name;

struct Planner<'a> {
    scenario: &'a Scenario,
    rng: StdRng,
    steps: Vec<Step>,
    remaining: Duration,
    /// The remaining time at or below which the next long hold is due.
    long_hold_due: Duration,
    decks: BTreeMap<Nemesis, Vec<Shape>>,
}

pub(super) fn steps(scenario: &Scenario) -> Vec<Step> {
    let (limit, interval) = (scenario.knobs.time_limit, scenario.knobs.nemesis_interval);
    let mut planner = Planner::new(scenario);
    let calm = (interval * 2 / 5).min(limit / 5);
    let mut lead = calm;
    'rounds: for round in 0.. {
        // An app's holds cannot be scripted, so it takes several aims to hit their weakest moment.
        let is_aimed = if scenario.app.is_some() { round % 4 != 3 } else { round % 2 == 0 };
        for (nemesis, spared_replicas) in planner.next_round(is_aimed) {
            let target = planner.rng.random_range(0..scenario.knobs.keys);
            let aimed_at = nemesis.is_some_and(|it| planner.aims(it, is_aimed)).then_some(target);
            let fault = nemesis.map(|it| Fault { spared_replicas, ..planner.fault(it, aimed_at) });
            let least = fault
                .as_ref()
                .map_or(Duration::ZERO, |fault| fault.nemesis.least_duration(scenario, fault));
            let room = match round {
                0 => limit - calm * 2,
                _ => planner.remaining.saturating_sub(lead + calm),
            };
            if round > 0 && room < least.max(interval / 2) {
                break 'rounds;
            }
            planner.spend(Step::Calm { duration: lead / 2 });
            planner.long_hold((target + 1) % scenario.knobs.keys);
            planner.spend(Step::Calm { duration: lead / 2 });
            lead = fault.as_ref().map_or(calm, |fault| calm.max(fault.least_calm_after(scenario)));
            let duration = room.min(interval).max(least);
            planner.spend(match fault {
                Some(fault) => Step::Fault { fault, duration },
                None => Step::Calm { duration },
            });
        }
    }
    planner.spend(Step::Calm { duration: planner.remaining.max(calm) });
    planner.steps
}

/// One of each shape that the fault takes when it is not aimed.
pub(super) fn random_shapes(scenario: &Scenario, nemesis: Nemesis) -> Vec<Shape> {
    Planner::new(scenario).random_shapes(nemesis)
}

pub(super) fn takes_millis(nemesis: Nemesis) -> bool {
    nemesis.millis(true, 1, &mut StdRng::seed_from_u64(0)).is_some()
}

impl<'a> Planner<'a> {
    fn new(scenario: &'a Scenario) -> Self {
        Self {
            scenario,
            rng: StdRng::seed_from_u64(scenario.seed),
            steps: Vec::new(),
            remaining: scenario.knobs.time_limit,
            long_hold_due: scenario.knobs.time_limit,
            decks: BTreeMap::new(),
        }
    }

    fn spend(&mut self, step: Step) {
        self.remaining = self.remaining.saturating_sub(step.duration());
        match (self.steps.last_mut(), step) {
            (Some(Step::Calm { duration }), Step::Calm { duration: more }) => *duration += more,
            (_, step) => self.steps.push(step),
        }
    }

    /// Plans a hold that is longer than a lease, so that only renewal can keep the lock.
    fn long_hold(&mut self, key: usize) {
        let knobs = &self.scenario.knobs;
        let duration = knobs.past_the_lease();
        let renews =
            !knobs.fixed_lease && !self.scenario.workload.is_data() && self.scenario.app.is_none();
        let is_allowed = knobs.hold_limit().is_none_or(|limit| duration <= limit);
        if renews && is_allowed && (duration..=self.long_hold_due).contains(&self.remaining) {
            self.steps.push(Step::LongHold { key: key_name(key), duration });
            self.long_hold_due = self.remaining.saturating_sub(duration * 3);
        }
    }

    /// Lists each fault with the number of replicas that it spares.
    fn next_round(&mut self, is_aimed: bool) -> Vec<(Option<Nemesis>, usize)> {
        let mut nemeses = self.scenario.nemeses.clone();
        nemeses.shuffle(&mut self.rng);
        let mut round = Vec::new();
        for nemesis in nemeses {
            let again = nemesis.replicas_to_spare(self.scenario).filter(|_| is_aimed);
            round.extend([0].into_iter().chain(again).map(|spared| (Some(nemesis), spared)));
        }
        round.resize(round.len().max(1), (None, 0));
        round
    }

    fn aims(&self, nemesis: Nemesis, in_an_aimed_round: bool) -> bool {
        if self.scenario.app.is_none() {
            return in_an_aimed_round;
        }
        // No copy can be made to wait. A sweep of the servers would rarely meet a short hold.
        let sweeps = random_shapes(self.scenario, nemesis) == [Shape::Servers];
        nemesis.script(self.scenario) != Script::Wait && (in_an_aimed_round || sweeps)
    }

    fn fault(&mut self, nemesis: Nemesis, aimed_at: Option<usize>) -> Fault {
        let knobs = &self.scenario.knobs;
        let shape = match aimed_at {
            Some(key) => {
                Shape::Aimed { key: key_name(key), worker: self.rng.random_range(0..knobs.workers) }
            }
            None => self.next_shape(nemesis),
        };
        let past_the_lease = knobs.past_the_lease().as_millis() as i64;
        let millis = nemesis.millis(aimed_at.is_some(), past_the_lease, &mut self.rng);
        let millis = nemesis.given_millis(self.scenario).or(millis);
        let order = self.shuffled(self.scenario.layout().nodes());
        Fault { nemesis, shape, order, millis, spared_replicas: 0 }
    }

    /// Deals from a shuffled deck, so that a long run meets every shape before it repeats one.
    fn next_shape(&mut self, nemesis: Nemesis) -> Shape {
        loop {
            if let Some(shape) = self.decks.get_mut(&nemesis).and_then(Vec::pop) {
                return shape;
            }
            let mut deck = self.random_shapes(nemesis);
            deck.shuffle(&mut self.rng);
            self.decks.insert(nemesis, deck);
        }
    }

    fn random_shapes(&mut self, nemesis: Nemesis) -> Vec<Shape> {
        let mut workers = self.shuffled(self.scenario.knobs.workers);
        workers.truncate(self.rng.random_range(1..workers.len()));
        nemesis.shapes(self.scenario, RandomTargets { workers, outbound: self.rng.random() })
    }

    fn shuffled(&mut self, count: usize) -> Vec<usize> {
        let mut numbers: Vec<usize> = (0..count).collect();
        numbers.shuffle(&mut self.rng);
        numbers
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;
    use std::mem::discriminant;

    use super::*;
    use crate::setup::{Knobs, Lock, Topology};

    fn plan(seed: u64, knobs: Knobs) -> Scenario {
        Scenario::new(Lock::FAIR, Topology::Cluster, "partition", seed, knobs).unwrap()
    }

    fn shapes(scenario: &Scenario) -> Vec<&Shape> {
        faults(scenario).map(|(fault, _)| &fault.shape).collect()
    }

    fn faults(scenario: &Scenario) -> impl Iterator<Item = (&Fault, Duration)> {
        scenario.steps.iter().filter_map(|step| match step {
            Step::Fault { fault, duration } => Some((fault, *duration)),
            _ => None,
        })
    }

    fn everything(seed: u64, seconds: u64) -> Scenario {
        let knobs = Knobs { time_limit: Duration::from_secs(seconds), ..Knobs::DEFAULT };
        Scenario::new(Lock::FAIR, Topology::Sentinel, "all", seed, knobs).unwrap()
    }

    #[test]
    fn however_short_the_limit_every_nemesis_is_aimed_once() {
        let scenario = everything(1, 1);
        let mut aimed = Vec::from_iter(faults(&scenario).map(|(fault, _)| fault.nemesis));
        aimed.sort();
        assert_eq!(aimed, scenario.nemeses);
        assert!(shapes(&scenario).iter().all(|shape| matches!(shape, Shape::Aimed { .. })));
    }

    #[test]
    fn ten_minutes_hold_both_forms_of_every_nemesis_and_no_delayed_restart_is_early() {
        for seed in 0..20 {
            let scenario = everything(seed, 600);
            assert_eq!(scenario.planned_time(), Duration::from_secs(600));
            let forms = faults(&scenario).map(|(fault, _)| {
                (fault.nemesis.to_string(), matches!(fault.shape, Shape::Aimed { .. }))
            });
            assert_eq!(forms.collect::<HashSet<_>>().len(), 2 * scenario.nemeses.len());
            for (fault, duration) in faults(&scenario) {
                // A crash that loses no lease relies on outlasting them all.
                let effects = fault.nemesis.effects(&scenario);
                let waits_out_leases =
                    effects.loses_data.is_some() && effects.loses_leases.is_none();
                assert!(!waits_out_leases || duration > scenario.knobs.lease, "{}", fault.nemesis);
            }
            let stored = serde_json::to_string(&scenario).unwrap();
            assert_eq!(serde_json::from_str::<Scenario>(&stored).unwrap(), scenario);
        }
    }

    #[test]
    fn steps_fill_the_time_limit_begin_with_an_aimed_fault_and_end_calm() {
        for (limit, interval) in [(1, 5), (3, 1), (15, 5), (15, 60), (600, 7)] {
            let (time_limit, nemesis_interval) =
                (Duration::from_secs(limit), Duration::from_secs(interval));
            let scenario = plan(limit, Knobs { time_limit, nemesis_interval, ..Knobs::DEFAULT });
            assert_eq!(scenario.planned_time(), time_limit);
            assert!(matches!(shapes(&scenario)[0], Shape::Aimed { .. }));
            assert!(
                matches!(scenario.steps.last(), Some(Step::Calm { duration }) if !duration.is_zero())
            );
        }
    }

    #[test]
    fn partitions_meet_every_shape_before_they_repeat_one() {
        let scenario = plan(1, Knobs { time_limit: Duration::from_secs(75), ..Knobs::DEFAULT });
        assert_eq!(
            shapes(&scenario).into_iter().map(discriminant).collect::<HashSet<_>>().len(),
            6
        );
    }

    #[test]
    fn every_plan_on_every_topology_can_be_replayed() {
        use Topology::*;
        for (seed, topology) in (0..).zip([Standalone, Sentinel, Cluster, Independent]) {
            let knobs = Knobs { time_limit: Duration::from_secs(3600), ..Knobs::DEFAULT };
            let scenario = Scenario::new(Lock::MULTI, topology, "all", seed, knobs).unwrap();
            assert_eq!(scenario.clone().scripted().unwrap(), scenario);
        }
    }

    #[test]
    fn the_seed_fixes_the_steps() {
        assert_eq!(plan(7, Knobs::DEFAULT), plan(7, Knobs::DEFAULT));
        assert_ne!(plan(7, Knobs::DEFAULT).steps, plan(8, Knobs::DEFAULT).steps);
    }

    #[test]
    fn only_a_renewed_lock_is_held_past_its_lease() {
        let long_holds = |fixed_lease| {
            let steps = plan(1, Knobs { fixed_lease, ..Knobs::DEFAULT }).steps;
            steps.iter().filter(|step| matches!(step, Step::LongHold { duration, .. } if *duration > Knobs::DEFAULT.lease)).count()
        };
        assert_eq!((long_holds(false), long_holds(true)), (1, 0));
    }
}
