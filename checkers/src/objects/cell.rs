//! Linearizability of one number: an atomic long, a bucket, one key of a map, or a latch.
//!
//! The search has a budget of steps, not of time, so a history gets one verdict on every machine.

use serde_json::Value;

use super::Case;
use super::expiry::{earliest_expiry, latest_expiry};
use crate::deeds::Deed;
use crate::evidence::Kind;
use crate::history::HistoryError;
use crate::jepsen::{Operation, Place};
use crate::measures::Completion;
use crate::models::machine::{Machine, State};
use crate::models::search::{Outcome, Search};
use crate::report::Property;

const STEPS_PER_TURN: usize = 10_000;
const MOST_TURNS: usize = 2000;
const MOST_BYTES: usize = 512 << 20;
/// Stands for no value. A history that uses it as one gets no verdict.
const NIL: i64 = i64::MIN;

struct Cell {
    initial: i64,
}

#[derive(Clone, Eq, Hash, PartialEq)]
enum Action {
    Is(i64),
    IsNot(i64),
    Write(i64),
    Swap(i64, i64),
    /// With the sum, if that is known.
    Add(i64, Option<i64>),
    CountDown,
    Expire(i64),
}

impl Machine for Cell {
    type Action = Action;

    fn translate(
        &mut self,
        Operation { f, argument, result, .. }: &Operation,
    ) -> Result<Option<Action>, HistoryError> {
        let number = |value: &Value| value.as_i64().unwrap_or(NIL);
        let refused = result.as_ref().is_some_and(|result| *result == false);
        Ok(Some(match (f.as_str(), result) {
            ("read", Some(seen)) => Action::Is(number(seen)),
            ("await" | "set", _) if refused => Action::IsNot(0),
            ("await", Some(_)) => Action::Is(0),
            ("set", _) => Action::Swap(0, number(argument)),
            ("count-down", _) => Action::CountDown,
            ("cas", _) if refused => Action::IsNot(number(&argument[0])),
            ("cas", _) => Action::Swap(number(&argument[0]), number(&argument[1])),
            ("add", sum) => Action::Add(number(argument), sum.as_ref().map(number)),
            ("write" | "locked-write", _) => Action::Write(number(argument)),
            ("write-for", _) => Action::Write(number(&argument[0])),
            ("expire", _) => Action::Expire(number(&argument[0])),
            _ => return Ok(None),
        }))
    }

    fn start(&mut self) -> State {
        self.initial.cast_unsigned()
    }

    fn step(&mut self, state: State, action: &Action) -> Option<State> {
        let value = state.cast_signed();
        let next = match *action {
            Action::Is(seen) => (value == seen).then_some(value),
            Action::IsNot(other) => (value != other).then_some(value),
            Action::Write(new) => Some(new),
            Action::Swap(old, new) => (value == old).then_some(new),
            Action::Add(amount, sum) => {
                value.checked_add(amount).filter(|next| sum.is_none_or(|sum| sum == *next))
            }
            Action::CountDown => Some(value.saturating_sub(1).max(0)),
            Action::Expire(old) => Some(if value == old { NIL } else { value }),
        };
        next.map(i64::cast_unsigned)
    }

    fn only_reads(action: &Action) -> bool {
        matches!(action, Action::Is(_) | Action::IsNot(_))
    }
}

/// Operations are ordered by their times, so equal ones count as concurrent.
fn operation(deed: &Deed) -> Operation {
    let (invoked, completed) = (deed.invoked, deed.completed);
    // A waiter that gave up speaks of the end of its wait.
    let waited = deed.wait.filter(|_| deed.f == "await" && deed.result == false).unwrap_or(0);
    Operation {
        process: invoked.process,
        f: deed.f.to_owned(),
        key: None,
        argument: deed.argument.clone(),
        result: deed.is_ok().then(|| deed.result.clone()),
        completion: deed.completion,
        invoked: Place {
            order: invoked.time.saturating_add(waited).min(completed.time),
            line: invoked.line,
        },
        completed: Place { order: completed.time, line: completed.line },
    }
}

/// A value that has a time to live goes when that is over, unless it has been replaced. If the
/// write's outcome is unknown, so is the time.
fn expiry(write: &Deed) -> Operation {
    let at = |order| Place { order, line: write.invoked.line };
    Operation {
        f: "expire".to_owned(),
        invoked: at(earliest_expiry(write)),
        completed: at(latest_expiry(write, write)),
        ..operation(write)
    }
}

pub(super) fn check(case: &mut Case<'_>, object: Property) {
    let initial = if matches!(object, Property::AtomicLong | Property::Latch) { 0 } else { NIL };
    if initial == NIL
        && case.deeds.iter().any(|deed| deed.element() == Some(NIL) || deed.result == NIL)
    {
        return case.doubt(format_args!("has the value {NIL}, which cannot be told from none"));
    }
    let expiries =
        case.all(&["write-for"]).filter(|write| write.completion != Completion::Fail).map(expiry);
    let mut operations = Vec::from_iter(case.deeds.iter().map(operation).chain(expiries));
    operations.sort_by_key(|operation| operation.invoked.order);
    let Ok(mut search) = Search::new(Cell { initial }, &operations) else { return };
    for _ in 0..MOST_TURNS {
        match search.resume(STEPS_PER_TURN) {
            Some(Outcome::Linearizable) => return,
            Some(Outcome::Impossible { operation, last_possible }) => {
                let deeds = case.deeds;
                let deed = |operation: &Operation| {
                    deeds.iter().find(|deed| deed.invoked.line == operation.invoked.line)
                };
                return case.accuse(
                    Kind::Impossible,
                    last_possible.into_iter().chain([operation]).filter_map(deed),
                );
            }
            None if search.bytes() > MOST_BYTES => break,
            None => {}
        }
    }
    case.doubt("is too much for the search; keep a key to about 200 operations, 10 unknown outcomes and 5 clients");
}
