//! One line of JSON, and what it must carry to be an event.

use std::borrow::Cow;
use std::fmt;

use foldhash::HashSet;
use serde::de::{self, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use smallvec::SmallVec;

use super::event::{
    Action, Entry, Event, Function, HarnessNote, Key, Keys, Note, ObjectEvent, Refusal, Share,
    Stage,
};
use super::header::Workload;
use crate::evidence::Mark;
use crate::measures::Completion;

const MOST_KEYS: usize = 1024;

pub(super) enum Meaning {
    Entry(Entry),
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
    key: Option<KeyName>,
    keys: Option<Vec<KeyName>>,
    token: Option<u64>,
    tokens: Option<Vec<Option<u64>>>,
    valid_until: Option<u64>,
    wait: Option<u64>,
    due: Option<u64>,
    mode: Option<Value>,
    permits: Option<u32>,
    error: Option<Value>,
    value: Option<Value>,
}

impl Line<'_> {
    pub(super) fn interpret(self, line: u64, workload: Workload) -> Result<Meaning, String> {
        let name = lower_case(&self.f);
        let is =
            |value: &Value, word| value.as_str().is_some_and(|it| it.eq_ignore_ascii_case(word));
        if is(&self.process, "nemesis") {
            let (name, value) = (name.into_owned(), self.value.unwrap_or_default());
            let note = HarnessNote { line, time: self.time, name, value };
            return Ok(Meaning::Entry(Entry::Harness(note)));
        }
        let process = self
            .process
            .as_u64()
            .ok_or("`process` must be a whole number from 0, or \"nemesis\"")?;
        let due = self.due.unwrap_or(self.time).min(self.time);
        if let Workload::Data(_) = workload {
            let (at, f) = (Mark { line, time: self.time, process }, name.into_owned());
            let stage = match (&*lower_case(&self.kind), f.as_str()) {
                ("note", "sealed") => Stage::Sealed,
                ("note", _) => return Ok(Meaning::UnknownNote(f)),
                (kind, _) => completion(kind)?.map_or(Stage::Invoke, Stage::Complete),
            };
            let (key, value) = (self.key.map(|KeyName(key)| key), self.value.unwrap_or_default());
            return Ok(Meaning::Entry(Entry::Object(ObjectEvent {
                at,
                stage,
                f,
                key,
                value,
                wait: self.wait,
                due,
            })));
        }
        let share = match (workload, self.mode.as_ref(), self.permits) {
            (Workload::Permits(_), _, permits) => Share::Permits(permits.unwrap_or(1)),
            (_, _, Some(_)) => {
                return Err(
                    r#"permits may be shared; add "workload":"semaphore" to the header"#.into()
                );
            }
            (Workload::ReadWrite, Some(mode), _) if is(mode, "read") => Share::Read,
            (Workload::ReadWrite, Some(mode), _) if !is(mode, "write") => {
                return Err("`mode` must be read or write".into());
            }
            (_, Some(mode), _) if is(mode, "read") => {
                return Err(
                    r#"read locks may be shared; add "workload":"read-write" to the header"#.into(),
                );
            }
            _ => Share::Whole,
        };
        let Some(action) = action(&lower_case(&self.kind), &name, workload)? else {
            return Ok(Meaning::UnknownNote(name.into_owned()));
        };
        let keys: Keys = one_or_many(self.key, self.keys, "key", |KeyName(key)| key)?;
        check_keys(&keys)?;
        if keys.is_empty() && !matches!(action, Action::Complete(..)) {
            return Err(format!("this {name} names no lock; add `key` or `keys`"));
        }
        if action == Action::Note(Note::Renew) && self.valid_until.is_none() {
            return Err("a renew note needs `valid_until`".into());
        }
        let refusal = match self.error {
            Some(error) if is(&error, "busy") => Some(Refusal::Busy),
            Some(error) if is(&error, "not-owner") => Some(Refusal::NotOwner),
            _ => None,
        };
        Ok(Meaning::Entry(Entry::Client(Event {
            line,
            time: self.time,
            process,
            action,
            keys,
            tokens: one_or_many(self.token.map(Some), self.tokens, "token", |token| token)?,
            valid_until: self.valid_until,
            wait: self.wait,
            due,
            refusal,
            share,
            names_share: self.mode.is_some() || self.permits.is_some(),
        })))
    }
}

fn lower_case(word: &str) -> Cow<'_, str> {
    match word.bytes().any(|byte| byte.is_ascii_uppercase()) {
        true => word.to_ascii_lowercase().into(),
        false => word.into(),
    }
}

/// `None` for a note of an unknown kind.
fn action(kind: &str, name: &str, workload: Workload) -> Result<Option<Action>, String> {
    let function = || match name {
        "acquire" => Ok(Function::Acquire),
        "release" => Ok(Function::Release),
        "downgrade" if workload == Workload::ReadWrite => Ok(Function::Downgrade),
        _ => Err(format!("unknown operation {name:?}; `f` must be \"acquire\" or \"release\"")),
    };
    Ok(Some(match (kind, name) {
        ("note", "read") => Action::Note(Note::Read),
        ("note", "write") => Action::Note(Note::Write),
        ("note", "queued") => Action::Note(Note::Queued),
        ("note", "cancel") => Action::Note(Note::Cancel),
        ("note", "renew") => Action::Note(Note::Renew),
        ("note", "lost") => Action::Note(Note::Lost),
        ("note", "acquire" | "release") => {
            return Err(format!("{name} is an operation, not a note"));
        }
        ("note", _) => return Ok(None),
        _ => match completion(kind)? {
            Some(completion) => Action::Complete(function()?, completion),
            None => Action::Invoke(function()?),
        },
    }))
}

/// `None` for an invocation.
fn completion(kind: &str) -> Result<Option<Completion>, String> {
    match kind {
        "invoke" => Ok(None),
        "ok" => Ok(Some(Completion::Ok)),
        "fail" => Ok(Some(Completion::Fail)),
        "info" => Ok(Some(Completion::Info)),
        _ => Err(format!("unknown `type` {kind:?}; use invoke, ok, fail, info or note")),
    }
}

fn one_or_many<T, U>(
    one: Option<T>,
    many: Option<Vec<T>>,
    field: &str,
    convert: impl Fn(T) -> U,
) -> Result<SmallVec<[U; 1]>, String> {
    match (one, many) {
        (Some(_), Some(_)) => Err(format!("give `{field}` or `{field}s`, not both")),
        (Some(one), None) => Ok([convert(one)].into()),
        (None, many) => Ok(many.into_iter().flatten().map(convert).collect()),
    }
}

fn check_keys(keys: &[Key]) -> Result<(), String> {
    match keys.len() {
        0 | 1 => Ok(()),
        count if count > MOST_KEYS => {
            Err(format!("an operation may have at most {MOST_KEYS} keys"))
        }
        count if HashSet::from_iter(keys).len() < count => Err("`keys` names a key twice".into()),
        _ => Ok(()),
    }
}

struct KeyName(Key);

impl<'de> Deserialize<'de> for KeyName {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(KeyVisitor)
    }
}

struct KeyVisitor;

impl Visitor<'_> for KeyVisitor {
    type Value = KeyName;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a key, which is a string or a whole number")
    }

    fn visit_str<E: de::Error>(self, name: &str) -> Result<KeyName, E> {
        Ok(KeyName(name.into()))
    }

    fn visit_u64<E: de::Error>(self, number: u64) -> Result<KeyName, E> {
        self.visit_str(&number.to_string())
    }

    fn visit_i64<E: de::Error>(self, number: i64) -> Result<KeyName, E> {
        self.visit_str(&number.to_string())
    }
}
