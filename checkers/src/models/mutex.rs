//! Knossos's mutex: one boolean, which anyone may release.

use super::machine::{Machine, State, unknown_function};
use crate::history::HistoryError;
use crate::jepsen::Operation;

pub(super) struct Mutex;

impl Machine for Mutex {
    /// Whether it locks.
    type Action = bool;

    fn translate(&mut self, operation: &Operation) -> Result<Option<bool>, HistoryError> {
        match operation.f.as_str() {
            "acquire" => Ok(Some(true)),
            "release" => Ok(Some(false)),
            _ => Err(unknown_function(operation, "acquire and release")),
        }
    }

    fn start(&mut self) -> State {
        false.into()
    }

    fn step(&mut self, state: State, &locks: &bool) -> Option<State> {
        Some(locks.into()).filter(|&next| next != state)
    }

    fn only_reads(_: &bool) -> bool {
        false
    }
}
