//! Named registers, read and written in transactions. A read of nil is always legal.

use std::rc::Rc;

use serde_json::Value;

use super::machine::{Machine, Numbering, State, unknown_function};
use crate::history::{Completion, HistoryError};
use crate::jepsen::{Operation, name};

const EXPECTED: &str = "a txn needs a value such as [[:read :x 1] [:write :y 2]]";

pub(super) struct Registers {
    /// One initial value for all registers, or a map from their names to values.
    initial: Value,
    names: Numbering<String>,
    values: Numbering<Value>,
    states: Numbering<Rc<[u32]>>,
}

#[derive(Clone, Eq, Hash, PartialEq)]
pub(super) struct Access {
    writes: bool,
    register: usize,
    value: u32,
}

impl Registers {
    pub(super) fn new(initial: &Value) -> Self {
        let (names, values, states) = Default::default();
        Self { initial: initial.clone(), names, values, states }
    }
}

impl Machine for Registers {
    type Action = Vec<Access>;

    fn translate(&mut self, operation: &Operation) -> Result<Option<Vec<Access>>, HistoryError> {
        if operation.f != "txn" {
            return Err(unknown_function(operation, "txn"));
        }
        let mut accesses = Vec::new();
        for part in operation.value().as_array().ok_or_else(|| operation.error(EXPECTED))? {
            let Some([f, register, value]) = part.as_array().map(Vec::as_slice) else {
                return Err(operation.error(EXPECTED));
            };
            let writes = match f.as_str() {
                Some("write" | "w") => true,
                Some("read" | "r") => false,
                _ => return Err(operation.error(EXPECTED)),
            };
            if writes || (!value.is_null() && operation.completion == Completion::Ok) {
                let register = self.names.of(&name(register)) as usize;
                accesses.push(Access { writes, register, value: self.values.of(value) });
            }
        }
        Ok(Some(accesses).filter(|accesses| !accesses.is_empty()))
    }

    fn start(&mut self) -> State {
        let initial = |name: &String| match &self.initial {
            Value::Object(_) => &self.initial[name],
            same => same,
        };
        let values = self.names.items.iter().map(|name| self.values.of(initial(name))).collect();
        self.states.of(&values).into()
    }

    fn step(&mut self, state: State, accesses: &Vec<Access>) -> Option<State> {
        let mut values = Rc::clone(&self.states.items[state as usize]);
        for &Access { writes, register, value } in accesses {
            match (values[register] == value, writes) {
                (true, _) => {}
                (false, true) => Rc::make_mut(&mut values)[register] = value,
                (false, false) => return None,
            }
        }
        Some(self.states.of(&values).into())
    }

    fn only_reads(accesses: &Vec<Access>) -> bool {
        !accesses.iter().any(|access| access.writes)
    }

    fn bytes(&self) -> usize {
        self.states.items.len() * (128 + size_of::<u32>() * self.names.items.len())
    }
}
