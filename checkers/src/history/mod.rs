//! The history format, from bytes to typed events.

mod event;
mod header;
mod line;
mod names;
mod reader;
mod schema;

pub(crate) use event::{
    Action, Entry, Event, EventRef, Function, Keys, ObjectEvent, Refusal, Share, Stage,
};
pub use event::{Completion, HarnessNote, Operation};
pub(crate) use header::Header;
pub(crate) use lockstorm_protocol::history::{ClientNote, FORMAT, Note};
pub(crate) use names::{Key, KeyTable, Names, NodeSet};
pub(crate) use reader::Reader;
pub(crate) use schema::{Schema, Shape, Signature};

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

pub(crate) fn still_open(EventRef { process, line, .. }: EventRef) -> String {
    format!(
        "process {process} still has the operation of line {line} open; complete it with ok, fail or \
         info, or go on under a new process number"
    )
}

/// Refuses a compressed file, which would otherwise be reported as badly encoded text.
pub(crate) fn refuse_compressed(start: &[u8]) -> Result<(), HistoryError> {
    let formats: [(&[u8], &str); 4] = [
        (b"\x1f\x8b", "gzip"),
        (b"\x28\xb5\x2f\xfd", "zstd"),
        (b"\xfd7zXZ", "xz"),
        (b"PK\x03\x04", "zip"),
    ];
    match formats.iter().find(|(magic, _)| start.starts_with(magic)) {
        Some((_, format)) => Err(HistoryError::new(
            1,
            format!("this file is compressed with {format}; unzip it first"),
        )),
        None => Ok(()),
    }
}

pub(crate) fn never_invoked(process: u64) -> String {
    format!(
        "process {process} completes an operation that it never invoked; write its invoke event first"
    )
}

/// The parser sees one line at a time, so its own line number would always be 1.
pub(crate) fn describe(error: &serde_json::Error) -> String {
    let text = error.to_string();
    let cause = text.rsplit_once(" at line ").map_or(text.as_str(), |(cause, _)| cause);
    if error.is_eof() {
        return "the line ends in the middle of a JSON value; write one whole event on each line"
            .into();
    }
    format!("{} (column {})", cause.replace("u64", "a whole number from 0"), error.column())
}
