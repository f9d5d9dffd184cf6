//! One line of a history, after the header.

use std::borrow::Cow;
use std::fmt;

use serde::de::{self, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;

use super::{Note, is_word};
use crate::{EventType, Mode, Share};

const NEMESIS: &str = "nemesis";

/// One line of a history. A writer starts from [`Event::new`], [`Event::client_note`] or
/// [`Event::harness_note`], and sets `time` as it writes the line.
// `Keyed` and `Share` are spelt out, because `serde(flatten)` would buffer every line that is read.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
pub struct Event<'a> {
    /// When it happened, on the history's one clock.
    pub time: u64,
    /// Whose event it is.
    pub process: Process,
    /// The name of an [`EventType`]. A harness's note may have any.
    #[serde(borrow, rename = "type")]
    pub kind: Cow<'a, str>,
    /// The name of the operation or note.
    #[serde(borrow)]
    pub f: Cow<'a, str>,
    /// The only key.
    #[serde(borrow, skip_serializing_if = "Option::is_none")]
    pub key: Option<KeyName<'a>>,
    /// The keys, if there are several.
    #[serde(borrow, skip_serializing_if = "Option::is_none")]
    pub keys: Option<Vec<KeyName<'a>>>,
    /// The only fencing token.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub token: Option<u64>,
    /// The fencing tokens, in the order of `keys`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tokens: Option<Vec<Option<u64>>>,
    /// How long the operation may wait.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub wait: Option<u64>,
    /// When the operation should have been invoked.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub due: Option<u64>,
    /// The name of a [`Mode`].
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mode: Option<Value>,
    /// How many of a semaphore's permits are asked for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub permits: Option<u32>,
    /// The holder's deadline.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub valid_until: Option<u64>,
    /// Why the operation did not succeed. Lockstorm writes a string.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<Value>,
    /// On a completion, the nodes that answered this client's worker, without an error, a command
    /// that named the key while the operation was open. They are named as in `role` notes. The
    /// list must include the nodes that made a grant; it is empty if the worker used no server,
    /// and absent if the writer cannot tell.
    #[serde(default, deserialize_with = "names", skip_serializing_if = "Option::is_none")]
    pub servers: Option<Vec<Cow<'a, str>>>,
    /// An argument or a result on a data object, or the details of a harness's note.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub value: Option<Value>,
}

impl<'a> Event<'a> {
    /// A client's event.
    #[must_use]
    pub fn new(process: u64, kind: EventType, f: impl Into<Cow<'a, str>>) -> Self {
        let (process, kind) = (Process::Client(process), kind.as_str().into());
        Self { process, kind, f: f.into(), ..Self::default() }
    }

    /// A client's note.
    #[must_use]
    pub fn client_note(process: u64, note: ClientNote) -> Self {
        Self::new(process, EventType::Note, note.as_str())
    }

    /// A note by the harness.
    #[must_use]
    pub fn harness_note(note: &Note) -> Self {
        let (f, value) = note.parts();
        Self { process: Process::Nemesis, value, ..Self::new(0, EventType::Note, f) }
    }

    /// Sets `key` or `keys`, and `token` or `tokens`. Either list may be empty.
    #[must_use]
    pub fn with_keys(mut self, keys: &'a [String], tokens: &[u64]) -> Self {
        let name = |key: &'a String| KeyName(key.into());
        self.key = keys.first().filter(|_| keys.len() == 1).map(name);
        self.keys = (keys.len() > 1).then(|| keys.iter().map(name).collect());
        self.token = tokens.first().filter(|_| tokens.len() == 1).copied();
        self.tokens = (tokens.len() > 1).then(|| tokens.iter().copied().map(Some).collect());
        self
    }

    /// Sets `mode` and `permits`.
    #[must_use]
    pub fn with_share(self, Share { mode, permits }: Share) -> Self {
        Self { mode: mode.map(|mode| mode.as_str().into()), permits, ..self }
    }

    /// Sets `error`.
    #[must_use]
    pub fn with_error(self, error: Option<&str>) -> Self {
        Self { error: error.map(Value::from), ..self }
    }

    /// Whether `mode` names this one, in any letter case.
    #[must_use]
    pub fn has_mode(&self, mode: Mode) -> bool {
        self.mode.as_ref().is_some_and(|value| is_word(value, mode.as_str()))
    }

    /// Whether `error` is this text, in any letter case.
    #[must_use]
    pub fn has_error(&self, error: &str) -> bool {
        self.error.as_ref().is_some_and(|value| is_word(value, error))
    }
}

/// Older histories were free to use this field for anything, so another type counts as absent.
fn names<'de, 'a, D: Deserializer<'de>>(field: D) -> Result<Option<Vec<Cow<'a, str>>>, D::Error> {
    let Value::Array(items) = Value::deserialize(field)? else { return Ok(None) };
    let name = |item| if let Value::String(name) = item { Some(Cow::Owned(name)) } else { None };
    Ok(items.into_iter().map(name).collect())
}

/// An event's `process`.
#[derive(Clone, Copy, Debug, Default, Deserialize, Eq, PartialEq)]
#[serde(from = "Value")]
pub enum Process {
    /// A client, which has at most one operation open.
    Client(u64),
    /// The harness.
    #[default]
    Nemesis,
    /// Any other value, which the checkers refuse.
    Invalid,
}

impl From<Value> for Process {
    fn from(value: Value) -> Self {
        match value.as_u64() {
            Some(number) => Self::Client(number),
            None if is_word(&value, NEMESIS) => Self::Nemesis,
            None => Self::Invalid,
        }
    }
}

impl Serialize for Process {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Client(number) => serializer.serialize_u64(*number),
            Self::Nemesis => serializer.serialize_str(NEMESIS),
            Self::Invalid => serializer.serialize_none(),
        }
    }
}

/// The `f` of a client's note.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum ClientNote {
    /// The hold's deadline moved to `valid_until`.
    Renew,
    /// The holder no longer counts on its lock.
    Lost,
    /// The waiter has a place in a fair lock's queue.
    Queued,
    /// The waiter was asked to give up.
    Cancel,
    /// The holder read the counter that the lock protects.
    Read,
    /// The holder wrote that counter.
    Write,
    /// No later operation names this data object.
    Sealed,
}

impl ClientNote {
    /// Its name in JSON.
    #[must_use]
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Renew => "renew",
            Self::Lost => "lost",
            Self::Queued => "queued",
            Self::Cancel => "cancel",
            Self::Read => "read",
            Self::Write => "write",
            Self::Sealed => "sealed",
        }
    }

    /// The note with this name, in lower case.
    #[must_use]
    pub fn parse(f: &str) -> Option<Self> {
        use ClientNote::*;
        [Read, Write, Renew, Queued, Lost, Cancel, Sealed].into_iter().find(|it| it.as_str() == f)
    }
}

/// A key. One that was written as a whole number is read as its digits.
#[derive(Clone, Debug, Eq, PartialEq, Serialize)]
pub struct KeyName<'a>(pub Cow<'a, str>);

impl<'de: 'a, 'a> Deserialize<'de> for KeyName<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(KeyVisitor).map(KeyName)
    }
}

struct KeyVisitor;

impl<'de> Visitor<'de> for KeyVisitor {
    type Value = Cow<'de, str>;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a key, which is a string or a whole number")
    }

    fn visit_borrowed_str<E: de::Error>(self, name: &'de str) -> Result<Self::Value, E> {
        Ok(name.into())
    }

    fn visit_str<E: de::Error>(self, name: &str) -> Result<Self::Value, E> {
        Ok(name.to_owned().into())
    }

    fn visit_u64<E: de::Error>(self, number: u64) -> Result<Self::Value, E> {
        Ok(number.to_string().into())
    }

    fn visit_i64<E: de::Error>(self, number: i64) -> Result<Self::Value, E> {
        Ok(number.to_string().into())
    }
}
