//! Events as EDN maps or JSON objects: one after another, or all in one vector, list or array.

use serde_json::{Deserializer, Value};

use super::edn::{Cursor, SyntaxError};
use super::{Pairing, line_of};
use crate::history::{HistoryError, describe};

/// Whether the text begins like EDN or JSON. A log's prefix can begin with a bracket too.
pub(super) fn recognise(text: &str) -> bool {
    let mut cursor = Cursor::new(text);
    open_wrapper(&mut cursor);
    matches!(cursor.peek(), None | Some(b'{' | b'#' | b']' | b')'))
}

pub(super) fn read(text: &str, pairing: &mut Pairing) -> Result<(), HistoryError> {
    let mut cursor = Cursor::new(text);
    let close = open_wrapper(&mut cursor);
    cursor.peek();
    let is_json =
        cursor.rest().strip_prefix('{').is_some_and(|it| it.trim_start().starts_with('"'));
    let (mut counted, mut line) = (0, 1);
    loop {
        let next = cursor.peek();
        line += line_of(&text.as_bytes()[counted..], cursor.offset - counted) - 1;
        counted = cursor.offset;
        let event = match next {
            None if close.is_none() => return Ok(()),
            None => Err(cursor.error("the list of events is never closed")),
            _ if next == close => {
                cursor.offset += 1;
                match cursor.peek() {
                    None => return Ok(()),
                    Some(_) => Err(cursor.error("text follows the list of events")),
                }
            }
            _ if is_json => json(&mut cursor),
            _ => match cursor.discard(0) {
                Ok(true) => continue,
                Ok(false) => cursor.value(),
                Err(error) => Err(error),
            },
        };
        match event {
            Ok(event) => pairing.add(line, event)?,
            // An event that began on an earlier line may have swallowed the whole ones after it.
            Err(SyntaxError { is_unfinished: true, .. })
                if !text[counted..].contains('\n') && !text.ends_with('\n') && line > 1 =>
            {
                pairing.note_cut(line);
                return Ok(());
            }
            Err(SyntaxError { is_unfinished: true, cause, .. }) => {
                return Err(HistoryError::new(line, cause));
            }
            Err(SyntaxError { offset, cause, .. }) => {
                return Err(HistoryError::new(line_of(text.as_bytes(), offset), cause));
            }
        }
    }
}

/// Returns the byte that closes it.
fn open_wrapper(cursor: &mut Cursor<'_>) -> Option<u8> {
    let close = match cursor.peek()? {
        b'[' => b']',
        b'(' => b')',
        _ => return None,
    };
    cursor.offset += 1;
    Some(close)
}

fn json(cursor: &mut Cursor<'_>) -> Result<Value, SyntaxError> {
    let mut values = Deserializer::from_str(cursor.rest()).into_iter();
    let value = values.next().transpose().map_err(|error| {
        let lines_before = cursor.rest().split_inclusive('\n').take(error.line().saturating_sub(1));
        let offset = cursor.offset + lines_before.map(str::len).sum::<usize>();
        SyntaxError { offset, cause: describe(&error), is_unfinished: error.is_eof() }
    })?;
    if value.as_ref().is_some_and(is_rounded) {
        return Err(
            cursor.error("a number passes 64 bits, and would be rounded; write it as a string")
        );
    }
    cursor.offset += values.byte_offset();
    value.ok_or_else(|| cursor.error("an event is missing"))
}

fn is_rounded(value: &Value) -> bool {
    match value {
        Value::Array(items) => items.iter().any(is_rounded),
        Value::Object(fields) => fields.values().any(is_rounded),
        _ => value.is_f64() && value.as_f64().is_some_and(|it| it.abs() >= i64::MAX as f64),
    }
}
