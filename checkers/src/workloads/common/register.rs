//! Linearizability of one number.
//!
//! The search has a budget of steps, not of time, so a history gets one verdict on every machine.

use serde_json::Value;

use super::per_key::KeyHistory;
use crate::evidence::Kind;
use crate::history::HistoryError;
use crate::jepsen::{EventOrder, Operation};
use crate::models::machine::{Machine, State};
use crate::models::search::{Outcome, Search};
use crate::replay::ObjectOp;

const STEPS_PER_TURN: usize = 10_000;
const MOST_TURNS: usize = 2000;
const MOST_BYTES: usize = 512 << 20;
/// Stands for no value. A history that uses it as one gets no verdict.
pub(crate) const NIL: i64 = i64::MIN;

pub(crate) struct Register {
    pub(crate) initial: i64,
    /// Returns `None` for an operation that is always legal and changes nothing.
    pub(crate) action: fn(&Operation) -> Option<Action>,
}

#[derive(Clone, Eq, Hash, PartialEq)]
pub(crate) enum Action {
    Is(i64),
    IsNot(i64),
    Write(i64),
    Swap(i64, i64),
    /// The amount, and the sum if that is known.
    Add(i64, Option<i64>),
    CountDown,
    Expire(i64),
}

impl Machine for Register {
    type Action = Action;

    fn translate(&mut self, operation: &Operation) -> Result<Option<Action>, HistoryError> {
        Ok((self.action)(operation))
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

pub(crate) fn number(value: &Value) -> i64 {
    value.as_i64().unwrap_or(NIL)
}

/// The action of a `read`, `write` or `cas`. Any other operation has none.
pub(crate) fn basic_action(Operation { f, argument, result, .. }: &Operation) -> Option<Action> {
    Some(match (f.as_str(), result) {
        ("read", Some(seen)) => Action::Is(number(seen)),
        ("write", _) => Action::Write(number(argument)),
        ("cas", Some(Value::Bool(false))) => Action::IsNot(number(&argument[0])),
        ("cas", _) => Action::Swap(number(&argument[0]), number(&argument[1])),
        _ => return None,
    })
}

/// Operations are ordered by their times, so those with equal times count as concurrent.
pub(crate) fn operation(op: &ObjectOp) -> Operation {
    Operation {
        process: op.invoked.process,
        f: op.f.to_owned(),
        key: None,
        argument: op.argument.clone(),
        result: op.is_ok().then(|| op.result.clone()),
        completion: op.completion,
        invoked: EventOrder { order: op.invoked.time, line: op.invoked.line },
        completed: EventOrder { order: op.completed.time, line: op.completed.line },
    }
}

pub(crate) fn check(
    object: &mut KeyHistory<'_>,
    register: Register,
    operations: impl Iterator<Item = Operation>,
) {
    if register.initial == NIL
        && object.ops.iter().any(|op| op.element() == Some(NIL) || op.result == NIL)
    {
        return object.doubt(format_args!("has the value {NIL}, which cannot be told from none"));
    }
    let mut operations = Vec::from_iter(operations);
    operations.sort_by_key(|operation| operation.invoked.order);
    let Ok(mut search) = Search::new(register, &operations) else { return };
    for _ in 0..MOST_TURNS {
        match search.resume(STEPS_PER_TURN) {
            Some(Outcome::Linearizable) => return,
            Some(Outcome::Impossible { operation, last_possible }) => {
                let ops = object.ops;
                let op = |operation: &Operation| {
                    ops.iter().find(|op| op.invoked.line == operation.invoked.line)
                };
                return object.report(
                    Kind::Impossible,
                    last_possible.into_iter().chain([operation]).filter_map(op),
                );
            }
            None if search.bytes() > MOST_BYTES => break,
            None => {}
        }
    }
    object.doubt("is too much for the search; keep a key to about 200 operations, 10 unknown outcomes and 5 clients");
}
