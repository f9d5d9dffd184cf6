//! The seeded list of steps that the director plays. A step is data, and names roles such as "the
//! primary of key a" where timing decides which node that is.

use std::time::Duration;

use rand::rngs::StdRng;
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};
use serde::{Deserialize, Serialize};

use super::{Scenario, key_name};

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[serde(tag = "step", rename_all = "kebab-case")]
pub enum Step {
    /// Let the clients work.
    Calm {
        #[serde(with = "humantime_serde")]
        duration: Duration,
    },
    /// Have the next holder of `key` keep it for `duration`, while the later steps go on.
    LongHold {
        key: String,
        #[serde(with = "humantime_serde")]
        duration: Duration,
    },
    /// Inject a fault, keep it for at least `duration`, heal it and wait for Redis to recover.
    Fault {
        #[serde(flatten)]
        fault: Fault,
        #[serde(with = "humantime_serde")]
        duration: Duration,
    },
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[serde(tag = "fault", rename_all = "kebab-case")]
pub enum Fault {
    /// `order` lists the nodes by number. The shape is laid over them in that order.
    Partition {
        #[serde(flatten)]
        shape: Shape,
        order: Vec<usize>,
    },
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[serde(tag = "shape", rename_all = "kebab-case")]
pub enum Shape {
    /// Leave `worker` alone with the primary of `key`, and let it take that lock.
    Aimed {
        key: String,
        worker: usize,
    },
    One,
    Majority,
    Ring,
    Clients {
        workers: Vec<usize>,
    },
}

impl Step {
    /// The time that the director spends on this step, if Redis keeps it no longer.
    pub fn duration(&self) -> Duration {
        match *self {
            Self::Calm { duration } | Self::Fault { duration, .. } => duration,
            Self::LongHold { .. } => Duration::ZERO,
        }
    }
}

struct Planner<'a> {
    scenario: &'a Scenario,
    rng: StdRng,
    steps: Vec<Step>,
    remaining: Duration,
    /// The remaining time at or below which the next long hold is due.
    long_hold_due: Duration,
    deck: Vec<Shape>,
}

pub(super) fn steps(scenario: &Scenario) -> Vec<Step> {
    let limit = scenario.knobs.time_limit;
    let mut planner = Planner {
        scenario,
        rng: StdRng::seed_from_u64(scenario.seed),
        steps: Vec::new(),
        remaining: limit,
        long_hold_due: limit,
        deck: Vec::new(),
    };
    let interval = scenario.knobs.nemesis_interval;
    let calm = (interval * 2 / 5).min(limit / 5);
    // Random timing almost never catches a failover, so every other fault is aimed, the first too.
    for aimed in [true, false].into_iter().cycle() {
        let room = planner.remaining.saturating_sub(calm * 2);
        if room < interval / 2 && !planner.steps.is_empty() {
            break;
        }
        let target = planner.rng.random_range(0..scenario.knobs.keys);
        planner.spend(Step::Calm { duration: calm / 2 });
        planner.long_hold((target + 1) % scenario.knobs.keys);
        planner.spend(Step::Calm { duration: calm / 2 });
        let duration = room.min(interval);
        let step = match scenario.nemeses.is_empty() {
            true => Step::Calm { duration },
            false => Step::Fault { fault: planner.partition(aimed.then_some(target)), duration },
        };
        planner.spend(step);
    }
    planner.spend(Step::Calm { duration: planner.remaining });
    planner.steps
}

impl Planner<'_> {
    fn spend(&mut self, step: Step) {
        self.remaining -= step.duration();
        match (self.steps.last_mut(), step) {
            (Some(Step::Calm { duration }), Step::Calm { duration: more }) => *duration += more,
            (_, step) => self.steps.push(step),
        }
    }

    /// Longer than a lease, so that only renewal can keep the lock.
    fn long_hold(&mut self, key: usize) {
        let knobs = &self.scenario.knobs;
        let duration = knobs.lease * 5 / 4;
        if !knobs.fixed_lease && (duration..=self.long_hold_due).contains(&self.remaining) {
            self.steps.push(Step::LongHold { key: key_name(key), duration });
            self.long_hold_due = self.remaining.saturating_sub(duration * 3);
        }
    }

    fn partition(&mut self, aimed_at: Option<usize>) -> Fault {
        let shape = match aimed_at {
            Some(key) => Shape::Aimed {
                key: key_name(key),
                worker: self.rng.random_range(0..self.scenario.knobs.workers),
            },
            None => self.next_shape(),
        };
        Fault::Partition { shape, order: self.shuffled(self.scenario.topology.nodes()) }
    }

    /// Deals from a shuffled deck, so that a long run meets every shape before it repeats one.
    fn next_shape(&mut self) -> Shape {
        loop {
            if let Some(shape) = self.deck.pop() {
                return shape;
            }
            let mut workers = self.shuffled(self.scenario.knobs.workers);
            workers.truncate(self.rng.random_range(1..workers.len()));
            self.deck.push(Shape::Clients { workers });
            if self.scenario.topology.nodes() > 1 {
                self.deck.extend([Shape::One, Shape::Majority, Shape::Ring]);
            }
            self.deck.shuffle(&mut self.rng);
        }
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
    use crate::scenario::{Knobs, LockKind, Nemesis, Topology};

    fn plan(seed: u64, knobs: Knobs) -> Scenario {
        Scenario::new(LockKind::Fair, Topology::Cluster, &[Nemesis::Partition], seed, knobs)
            .unwrap()
    }

    fn shapes(scenario: &Scenario) -> Vec<&Shape> {
        let steps = scenario.steps.iter();
        steps
            .filter_map(|step| {
                if let Step::Fault { fault: Fault::Partition { shape, .. }, .. } = step {
                    Some(shape)
                } else {
                    None
                }
            })
            .collect()
    }

    #[test]
    fn steps_fill_the_time_limit_begin_with_an_aimed_fault_and_end_calm() {
        for (limit, interval) in [(1, 5), (3, 1), (15, 5), (15, 60), (600, 7)] {
            let (time_limit, nemesis_interval) =
                (Duration::from_secs(limit), Duration::from_secs(interval));
            let scenario = plan(limit, Knobs { time_limit, nemesis_interval, ..Knobs::DEFAULT });
            assert_eq!(scenario.steps.iter().map(Step::duration).sum::<Duration>(), time_limit);
            assert!(matches!(shapes(&scenario)[0], Shape::Aimed { .. }));
            assert!(
                matches!(scenario.steps.last(), Some(Step::Calm { duration }) if !duration.is_zero())
            );
        }
    }

    #[test]
    fn a_minute_meets_every_shape_and_is_stored_whole() {
        let scenario = plan(1, Knobs { time_limit: Duration::from_secs(60), ..Knobs::DEFAULT });
        assert_eq!(
            shapes(&scenario).into_iter().map(discriminant).collect::<HashSet<_>>().len(),
            5
        );
        let stored = serde_json::to_string(&scenario).unwrap();
        assert_eq!(serde_json::from_str::<Scenario>(&stored).unwrap(), scenario);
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
