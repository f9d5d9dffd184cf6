//! The lines of a history, and what each must carry.

use std::borrow::Cow;
use std::collections::HashSet;
use std::rc::Rc;

use serde::Deserialize;
use serde_json::Value;

use crate::measures::Completion;

const MOST_KEYS: usize = 1024;

pub(crate) type Key = Rc<str>;

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Header {
    pub(super) format: String,
    pub(super) version: Option<u64>,
    /// Present only in a history that the harness recorded.
    pub(crate) model: Option<String>,
    pub(crate) params: Params,
    pub(crate) capabilities: Vec<String>,
    pub(super) requires: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Params {
    /// The faults that the run set out to inject.
    pub(crate) faults: Vec<String>,
}

/// A note by the harness, such as the start of a fault.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct HarnessNote {
    /// When, in the history's nanoseconds.
    pub time: u64,
    /// What happened: the event's `f`.
    pub name: String,
    /// The details, or null.
    pub value: Value,
}

pub(crate) enum Entry {
    Client(Event),
    Harness(HarnessNote),
}

pub(crate) struct Event {
    pub(crate) line: u64,
    pub(crate) time: u64,
    pub(crate) process: u64,
    pub(crate) action: Action,
    pub(crate) keys: Vec<Key>,
    pub(crate) tokens: Vec<Option<u64>>,
    pub(crate) valid_until: Option<u64>,
    pub(crate) busy: bool,
}

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(crate) enum Function {
    Acquire,
    Release,
}

#[derive(Clone, Copy, Eq, PartialEq)]
pub(crate) enum Action {
    Invoke(Function),
    Complete(Function, Completion),
    Renew,
    Lost,
}

pub(super) enum Meaning {
    Entry(Entry),
    Irrelevant,
    UnknownNote(String),
}

#[derive(Deserialize)]
pub(super) struct Line<'a> {
    pub(super) time: u64,
    process: Value,
    #[serde(borrow, rename = "type")]
    kind: Cow<'a, str>,
    #[serde(borrow)]
    f: Cow<'a, str>,
    key: Option<Value>,
    keys: Option<Vec<Value>>,
    token: Option<u64>,
    tokens: Option<Vec<Option<u64>>>,
    valid_until: Option<u64>,
    mode: Option<Value>,
    permits: Option<u64>,
    #[serde(default)]
    error: Value,
    #[serde(default)]
    value: Value,
}

impl Line<'_> {
    pub(super) fn interpret(self, line: u64) -> Result<Meaning, String> {
        let name = self.f.to_ascii_lowercase();
        if self.process.as_str().is_some_and(|process| process.eq_ignore_ascii_case("nemesis")) {
            let note = HarnessNote { time: self.time, name, value: self.value };
            return Ok(Meaning::Entry(Entry::Harness(note)));
        }
        let process = self
            .process
            .as_u64()
            .ok_or("`process` must be a whole number from 0, or \"nemesis\"")?;
        let is_read =
            |mode: Value| mode.as_str().is_some_and(|mode| mode.eq_ignore_ascii_case("read"));
        if self.mode.is_some_and(is_read) || self.permits.is_some() {
            return Err(
                "read locks and permits may be shared, and only exclusive locks can be checked"
                    .into(),
            );
        }
        let function = || match name.as_str() {
            "acquire" => Ok(Function::Acquire),
            "release" => Ok(Function::Release),
            _ => Err(format!(
                "unknown operation {:?}; `f` must be \"acquire\" or \"release\"",
                self.f
            )),
        };
        let action = match (self.kind.to_ascii_lowercase().as_str(), name.as_str()) {
            ("invoke", _) => Action::Invoke(function()?),
            ("ok", _) => Action::Complete(function()?, Completion::Ok),
            ("fail", _) => Action::Complete(function()?, Completion::Fail),
            ("info", _) => Action::Complete(function()?, Completion::Info),
            ("note", "renew") => Action::Renew,
            ("note", "lost") => Action::Lost,
            ("note", "queued" | "read" | "write") => return Ok(Meaning::Irrelevant),
            ("note", "acquire" | "release") => {
                return Err(format!("{name} is an operation, not a note"));
            }
            ("note", _) => return Ok(Meaning::UnknownNote(name)),
            _ => {
                return Err(format!(
                    "unknown `type` {:?}; use invoke, ok, fail, info or note",
                    self.kind
                ));
            }
        };
        let keys = one_or_many(self.key, self.keys, "key")?;
        let keys = parse_keys(keys)?;
        if keys.is_empty() && !matches!(action, Action::Complete(..)) {
            return Err(format!("this {name} names no lock; add `key` or `keys`"));
        }
        if action == Action::Renew && self.valid_until.is_none() {
            return Err("a renew note needs `valid_until`".into());
        }
        Ok(Meaning::Entry(Entry::Client(Event {
            line,
            time: self.time,
            process,
            action,
            keys,
            tokens: one_or_many(self.token.map(Some), self.tokens, "token")?,
            valid_until: self.valid_until,
            busy: self.error.as_str().is_some_and(|error| error.eq_ignore_ascii_case("busy")),
        })))
    }
}

fn one_or_many<T>(one: Option<T>, many: Option<Vec<T>>, field: &str) -> Result<Vec<T>, String> {
    match (one, many) {
        (Some(_), Some(_)) => Err(format!("give `{field}` or `{field}s`, not both")),
        (Some(one), None) => Ok(vec![one]),
        (None, many) => Ok(many.unwrap_or_default()),
    }
}

fn parse_keys(values: Vec<Value>) -> Result<Vec<Key>, String> {
    if values.len() > MOST_KEYS {
        return Err(format!("an operation may have at most {MOST_KEYS} keys"));
    }
    let parse = |value: Value| match value {
        Value::String(name) => Ok(Key::from(name)),
        Value::Number(number) => Ok(Key::from(number.to_string())),
        _ => Err("a key must be a string or a number"),
    };
    let keys = values.into_iter().map(parse).collect::<Result<Vec<Key>, _>>()?;
    if keys.len() > 1 && keys.iter().collect::<HashSet<_>>().len() < keys.len() {
        return Err("`keys` names a key twice".into());
    }
    Ok(keys)
}
