//! Searches all keys in turn on one budget, so that a hard key cannot hide another's violation.

use std::collections::VecDeque;
use std::time::Instant;

use super::machine::Machine;
use super::search::{Outcome, Search};
use super::{ModelCheck, Partitions};
use crate::evidence::{Kind, Violation};
use crate::history::HistoryError;
use crate::jepsen::Operation;
use crate::tally::Tally;

const STEPS_PER_TURN: usize = 1000;

pub(super) fn check<M: Machine>(
    settings: &ModelCheck,
    partitions: &Partitions,
    machine: impl Fn() -> M,
) -> Result<Tally, HistoryError> {
    let began = Instant::now();
    let mut searches = VecDeque::new();
    for (key, operations) in partitions {
        searches.push_back((key, Search::new(machine(), operations)?));
    }
    let mut bytes: usize = searches.iter().map(|(_, search)| search.bytes()).sum();
    let (mut tally, mut impossible, mut undecided) = (Tally::default(), Vec::new(), 0);
    while let Some((key, mut search)) = searches.pop_front() {
        bytes -= search.bytes();
        let limit = match search.resume(STEPS_PER_TURN) {
            Some(Outcome::Linearizable) => continue,
            Some(Outcome::Impossible { operation, last_possible }) => {
                impossible.push((key, operation, last_possible));
                continue;
            }
            None if began.elapsed() >= settings.time_limit => {
                format!("time limit of {:?}; raise --time-limit", settings.time_limit)
            }
            None if bytes + search.bytes() > settings.memory_limit => {
                format!("memory limit of {} MiB; raise --memory-limit", settings.memory_limit >> 20)
            }
            None => {
                bytes += search.bytes();
                searches.push_back((key, search));
                continue;
            }
        };
        undecided += 1;
        let place = if key.is_empty() { String::new() } else { format!(" of key {key:?}") };
        tally.doubt.get_or_insert(format!("the search{place} stopped at its {limit}"));
    }
    impossible.sort_by_key(|(_, operation, _)| operation.completed.order);
    for (key, operation, last_possible) in impossible {
        tally.add_without_cause(|| violation(key, operation, last_possible));
    }
    tally.figures.extend([("keys", partitions.len() as u64), ("undecided_keys", undecided)]);
    Ok(tally)
}

fn violation(key: &str, operation: &Operation, last_possible: Option<&Operation>) -> Violation {
    let before = last_possible
        .map(|it| it.cite(it.completed, format!("completed {}, which still fits", it.describe())));
    let events = [
        operation.cite(operation.invoked, format!("invoked {}", operation.f)),
        operation.cite(
            operation.completed,
            format!("completed {}, which no order allows", operation.describe()),
        ),
    ];
    let id = format!("{key}:p{}@event{}", operation.process, operation.completed.order);
    Violation { id, ..Violation::new(Kind::Impossible, key, before.into_iter().chain(events)) }
}
