//! One register, with read, write and compare-and-set. A read of nil is always legal.

use serde_json::Value;

use super::machine::{Machine, Numbering, State, unknown_function};
use crate::history::HistoryError;
use crate::jepsen::Operation;

pub(super) struct Register {
    values: Numbering<Value>,
}

#[derive(Clone, Eq, Hash, PartialEq)]
pub(super) struct Swap {
    expects: Option<State>,
    leaves: State,
}

impl Register {
    pub(super) fn new(initial: &Value) -> Self {
        let mut values = Numbering::default();
        values.of(initial);
        Self { values }
    }

    fn swap(&mut self, expects: Option<&Value>, leaves: &Value) -> Swap {
        let mut state = |value| self.values.of(value).into();
        Swap { expects: expects.map(&mut state), leaves: state(leaves) }
    }
}

impl Machine for Register {
    type Action = Swap;

    fn translate(&mut self, operation: &Operation) -> Result<Option<Swap>, HistoryError> {
        let value = operation.value();
        match (operation.f.as_str(), value.as_array().map(Vec::as_slice)) {
            ("read", _) => Ok(operation.result.as_ref().map(|seen| self.swap(Some(seen), seen))),
            ("write", _) => Ok(Some(self.swap(None, value))),
            ("cas", Some([old, new])) => Ok(Some(self.swap(Some(old), new))),
            ("cas", _) => Err(operation.error("a cas needs the value [old new]")),
            _ => Err(unknown_function(operation, "read, write and cas")),
        }
    }

    fn start(&mut self) -> State {
        0
    }

    fn step(&mut self, state: State, swap: &Swap) -> Option<State> {
        swap.expects.is_none_or(|expected| expected == state).then_some(swap.leaves)
    }

    fn only_reads(swap: &Swap) -> bool {
        swap.expects == Some(swap.leaves)
    }
}
