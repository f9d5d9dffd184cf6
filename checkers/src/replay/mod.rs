//! Turns a history's events into the facts that checkers see.

mod facts;
mod holds;
mod object_ops;

use std::io::BufRead;

pub(crate) use facts::{Call, Fact, Hold, Holder, Response};
use holds::Holds;
pub(crate) use object_ops::ObjectOp;
use object_ops::ObjectOps;

use crate::history::{Entry, HistoryError, Reader, Schema};

/// Reads a history to its end, and passes every fact to `emit`.
pub(crate) fn replay(
    reader: &mut Reader<impl BufRead>,
    schema: Schema,
    mut emit: impl FnMut(&Fact<'_>),
) -> Result<(), HistoryError> {
    let header = reader.header();
    let (mut holds, mut ops) = (Holds::new(header, schema), ObjectOps::new(header, schema));
    while let Some(entry) = reader.next_entry(schema)? {
        holds.advance(reader.time(), &mut emit);
        match entry {
            Entry::Client(event) => holds.apply(event, &mut emit)?,
            Entry::Object(event) => ops.apply(event, &mut emit)?,
            Entry::Harness(note) => emit(&Fact::Harness(&note)),
        }
    }
    ops.finish(reader.time(), &mut emit);
    holds.finish(reader.time(), &mut emit);
    Ok(())
}
