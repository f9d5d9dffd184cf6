//! One string of a key-value store, with get, put and append.
//!
//! Concurrent appends can make very many strings, but only those that some get's result begins
//! with can be told apart. So a state is such a prefix, and all other strings are one state.

use serde_json::Value;

use super::machine::{Machine, State, unknown_function};
use crate::history::{Completion, HistoryError};
use crate::jepsen::{Operation, name};

const NEVER_READ: State = State::MAX;

pub(super) struct Text {
    initial: String,
    /// Sorted. A state is the index of the first with the prefix, and the prefix's length.
    results: Vec<String>,
}

#[derive(Clone, Eq, Hash, PartialEq)]
pub(super) enum Action {
    Get(String),
    Put(String),
    Append(String),
}

impl Text {
    pub(super) fn new(initial: &Value) -> Self {
        Self { initial: text(initial), results: Vec::new() }
    }

    fn state_of(&self, text: &str) -> State {
        let index = self.results.partition_point(|result| result.as_str() < text);
        match self.results.get(index) {
            Some(result) if result.starts_with(text) => (index as u64) << 32 | text.len() as u64,
            _ => NEVER_READ,
        }
    }

    fn text_of(&self, state: State) -> Option<&str> {
        self.results.get((state >> 32) as usize)?.get(..state as u32 as usize)
    }
}

fn text(value: &Value) -> String {
    if value.is_null() { String::new() } else { name(value) }
}

impl Machine for Text {
    type Action = Action;

    fn translate(&mut self, operation: &Operation) -> Result<Option<Action>, HistoryError> {
        match operation.f.as_str() {
            "get" if operation.completion != Completion::Ok => Ok(None),
            "get" => {
                let result = operation.result.as_ref().map(text).unwrap_or_default();
                self.results.push(result.clone());
                Ok(Some(Action::Get(result)))
            }
            "put" => Ok(Some(Action::Put(text(operation.value())))),
            "append" => Ok(Some(Action::Append(text(operation.value())))),
            _ => Err(unknown_function(operation, "get, put and append")),
        }
    }

    fn start(&mut self) -> State {
        self.results.sort_unstable();
        self.results.dedup();
        self.state_of(&self.initial)
    }

    fn step(&mut self, state: State, action: &Action) -> Option<State> {
        match (action, self.text_of(state)) {
            (Action::Get(result), text) => (text == Some(result)).then_some(state),
            (Action::Put(text), _) => Some(self.state_of(text)),
            (Action::Append(tail), Some(head)) => Some(self.state_of(&[head, tail].concat())),
            (Action::Append(_), None) => Some(NEVER_READ),
        }
    }

    fn only_reads(action: &Action) -> bool {
        matches!(action, Action::Get(_))
    }
}
