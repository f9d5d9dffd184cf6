//! Reads Jepsen's histories into operations. The file's order is the order in real time; its
//! `:time` values can run backwards, and are not used.

mod edn;
mod forms;
mod log;

use std::io::Read;

use foldhash::HashMap;
use serde_json::Value;

pub(crate) use edn::{Cursor, name};

use crate::evidence::{Exhibit, quote};
use crate::history::{Completion, FORMAT, HistoryError, refuse_compressed};

const LARGEST_FILE: u64 = 512 << 20;

#[derive(Default)]
pub(crate) struct History {
    /// In order of invocation.
    pub(crate) operations: Vec<Operation>,
    pub(crate) warnings: Vec<String>,
    /// The lines of the `ok` reads that lack the field altogether.
    pub(crate) reads_without_value: Vec<u64>,
}

pub(crate) struct Operation {
    pub(crate) process: u64,
    pub(crate) f: String,
    pub(crate) key: Option<String>,
    pub(crate) argument: Value,
    /// The value of an `ok`, unless that is nil.
    pub(crate) result: Option<Value>,
    pub(crate) completion: Completion,
    pub(crate) invoked: EventOrder,
    /// This equals `invoked` if the operation never completed.
    pub(crate) completed: EventOrder,
}

/// An event's position. Several events may share a line, so the line is not enough.
#[derive(Clone, Copy)]
pub(crate) struct EventOrder {
    pub(crate) order: u64,
    pub(crate) line: u64,
}

impl Operation {
    /// An `ok` value supersedes the invocation's.
    pub(crate) fn value(&self) -> &Value {
        self.result.as_ref().unwrap_or(&self.argument)
    }

    pub(crate) fn is_read(&self) -> bool {
        matches!(self.f.as_str(), "read" | "get")
    }

    pub(crate) fn error(&self, cause: impl Into<String>) -> HistoryError {
        HistoryError::new(self.invoked.line, cause)
    }

    pub(crate) fn cite(&self, place: EventOrder, what: String) -> Exhibit {
        Exhibit { line: place.line, time: None, process: Some(self.process), what }
    }

    /// Such as "cas [1,2]".
    pub(crate) fn describe(&self) -> String {
        match self.value() {
            Value::Null => self.f.clone(),
            value => format!("{} {}", self.f, quote(value)),
        }
    }
}

pub(crate) fn read(input: impl Read) -> Result<History, HistoryError> {
    let mut bytes = Vec::new();
    let read = input.take(LARGEST_FILE + 1).read_to_end(&mut bytes);
    refuse_compressed(&bytes)?;
    // A lone carriage return ends a line too, or a comment or an error would swallow what follows.
    for index in 0..bytes.len() {
        if bytes[index] == b'\r' && bytes.get(index + 1) != Some(&b'\n') {
            bytes[index] = b'\n';
        }
    }
    let error_at = |offset, cause: &str| HistoryError::new(line_of(&bytes, offset), cause);
    if read.map_err(|error| error_at(bytes.len(), &error.to_string()))? as u64 > LARGEST_FILE {
        return Err(error_at(bytes.len(), "the file passes the limit of 512 MiB; split it by key"));
    }
    let whole = match std::str::from_utf8(&bytes) {
        // A crash can cut a character in two.
        Err(error) if error.error_len().is_none() => {
            std::str::from_utf8(&bytes[..error.valid_up_to()])
        }
        text => text,
    };
    let text =
        whole.map_err(|error| error_at(error.valid_up_to(), "not UTF-8; save it as that"))?;
    let text = text.strip_prefix('\u{feff}').unwrap_or(text);
    let mut pairing = Pairing::default();
    match forms::recognise(text) {
        true => forms::read(text, &mut pairing)?,
        false => log::read(text, &mut pairing)?,
    }
    Ok(pairing.history)
}

fn line_of(text: &[u8], offset: usize) -> u64 {
    1 + text[..offset].iter().filter(|&&byte| byte == b'\n').count() as u64
}

/// Matches each completion with its process's open invocation.
#[derive(Default)]
struct Pairing {
    history: History,
    open: HashMap<u64, usize>,
    events: u64,
}

impl Pairing {
    fn note_cut(&mut self, line: u64) {
        self.history.warnings.push(format!("line {line} is cut short, and was ignored"));
    }

    fn add(&mut self, line: u64, event: Value) -> Result<(), HistoryError> {
        self.events += 1;
        self.pair(EventOrder { order: self.events, line }, event)
            .map_err(|cause| HistoryError::new(line, cause))
    }

    fn pair(&mut self, place: EventOrder, event: Value) -> Result<(), String> {
        let Value::Object(mut event) = event else { return Err("an event must be a map".into()) };
        let has_value = event.contains_key("value");
        let mut field = |name: &str| event.remove(name).unwrap_or_default();
        if field("format") == FORMAT {
            return Err("this is a Lockstorm history, which needs no model; drop --model".into());
        }
        let process = match field("process") {
            Value::String(role) if role.to_lowercase().contains("nemesis") => return Ok(()),
            process => process.as_u64().ok_or("`process` must be a whole number, or nemesis")?,
        };
        let mut word = |name| match field(name) {
            Value::String(word) => Ok(word.trim_start_matches(':').to_ascii_lowercase()),
            _ => Err(format!("this event has no `{name}`")),
        };
        let (kind, f, value) = (word("type")?, word("f")?, field("value"));
        let key = Some(field("key")).filter(|key| !key.is_null()).as_ref().map(name);
        let operations = &mut self.history.operations;
        let completion = match kind.as_str() {
            "ok" => Completion::Ok,
            "fail" => Completion::Fail,
            "info" => Completion::Info,
            "invoke" => {
                if let Some(open) = self.open.insert(process, operations.len()) {
                    let line = operations[open].invoked.line;
                    return Err(format!(
                        "process {process} still has the operation of line {line} open; complete it"
                    ));
                }
                operations.push(Operation {
                    process,
                    f,
                    key,
                    argument: value,
                    result: None,
                    completion: Completion::Info,
                    invoked: place,
                    completed: place,
                });
                return Ok(());
            }
            _ => return Err(format!("unknown `type` {kind:?}; use invoke, ok, fail or info")),
        };
        let open = self.open.remove(&process).ok_or_else(|| {
            format!("process {process} completes an operation that it never invoked")
        })?;
        let operation = &mut operations[open];
        if operation.f != f || key.is_some() && key != operation.key {
            let line = operation.invoked.line;
            return Err(format!(
                "this completion's `f` or `key` differs from its invocation's on line {line}"
            ));
        }
        if completion == Completion::Ok && operation.is_read() && !has_value {
            self.history.reads_without_value.push(place.line);
        }
        (operation.completion, operation.completed) = (completion, place);
        operation.result = Some(value).filter(|it| completion == Completion::Ok && !it.is_null());
        Ok(())
    }
}
