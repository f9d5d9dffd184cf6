//! The history format, from bytes to typed events.

mod event;
mod reader;

pub use event::HarnessNote;
pub(crate) use event::{Action, Entry, Event, Function, Header, Key};
pub(crate) use reader::Reader;

/// A history that cannot be read, or that breaks the rules of its format.
#[derive(Debug, thiserror::Error)]
#[error("line {line}: {cause}")]
pub struct HistoryError {
    line: u64,
    cause: String,
}

impl HistoryError {
    pub(crate) fn new(line: u64, cause: impl Into<String>) -> Self {
        Self { line, cause: cause.into() }
    }

    /// The line at fault, counted from 1.
    #[must_use]
    pub fn line(&self) -> u64 {
        self.line
    }
}
