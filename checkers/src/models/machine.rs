//! What the search needs of a model.

use std::hash::Hash;

use foldhash::HashMap;

use crate::history::HistoryError;
use crate::jepsen::Operation;

pub(crate) type State = u64;

pub(crate) trait Machine: Sized {
    /// An operation with its result. Equal ones are interchangeable.
    type Action: Clone + Eq + Hash;

    /// `None` for an operation that is always legal and changes nothing.
    fn translate(&mut self, operation: &Operation) -> Result<Option<Self::Action>, HistoryError>;

    /// Called once, after every operation has been translated.
    fn start(&mut self) -> State;

    /// `None` if the action cannot happen in that state.
    fn step(&mut self, state: State, action: &Self::Action) -> Option<State>;

    fn only_reads(action: &Self::Action) -> bool;

    /// The memory that its steps have taken.
    fn bytes(&self) -> usize {
        0
    }
}

/// Numbers distinct things from 0.
pub(super) struct Numbering<T> {
    numbers: HashMap<T, u32>,
    pub(super) items: Vec<T>,
}

impl<T> Default for Numbering<T> {
    fn default() -> Self {
        Self { numbers: HashMap::default(), items: Vec::new() }
    }
}

impl<T: Clone + Eq + Hash> Numbering<T> {
    pub(super) fn of(&mut self, item: &T) -> u32 {
        self.numbers.get(item).copied().unwrap_or_else(|| {
            let number = self.items.len() as u32;
            self.items.push(item.clone());
            self.numbers.insert(item.clone(), number);
            number
        })
    }
}

pub(super) fn unknown_function(operation: &Operation, known: &str) -> HistoryError {
    operation.error(format!("this model knows {known}, not {:?}; choose another", operation.f))
}
