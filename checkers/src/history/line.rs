//! Checks that a parsed line has the fields that its kind of event needs.

use std::borrow::Cow;

use foldhash::HashSet;
use lockstorm_protocol::history::{self, ClientNote, KeyName, Note, Process};
use lockstorm_protocol::{BUSY, EventType, Mode, NOT_OWNER};
use serde_json::Value;
use smallvec::SmallVec;

use super::{
    Action, Completion, Entry, Event, EventRef, Function, HarnessNote, Key, Keys, Names,
    ObjectEvent, Refusal, Schema, Share, Stage,
};

const MOST_KEYS: usize = 1024;

pub(super) type Line<'a> = history::Event<'a>;

pub(super) enum Parsed {
    Entry(Entry),
    UnknownNote(String),
}

pub(super) fn interpret(
    event: Line<'_>,
    line: u64,
    schema: Schema,
    names: &Names,
) -> Result<Parsed, String> {
    let time = event.time;
    match (event.process, schema) {
        (Process::Nemesis, _) => {
            let (name, value) = (event.f.to_ascii_lowercase(), event.value.unwrap_or_default());
            let parsed = Note::parse(&name, &value);
            let note = HarnessNote { line, time, name, value, parsed };
            Ok(Parsed::Entry(Entry::Harness(note.into())))
        }
        (Process::Invalid, _) => {
            Err("`process` must be a whole number from 0, or \"nemesis\"".into())
        }
        (Process::Client(process), Schema::Data(_)) => {
            object_event(event, EventRef { line, time, process })
        }
        (Process::Client(process), Schema::Exclusive | Schema::Modes | Schema::Permits) => {
            lock_event(event, EventRef { line, time, process }, schema, names)
        }
    }
}

fn object_event(event: Line<'_>, at: EventRef) -> Result<Parsed, String> {
    let f = event.f.to_ascii_lowercase();
    let stage = match event_type(&event)? {
        EventType::Note if ClientNote::parse(&f) == Some(ClientNote::Sealed) => Stage::Sealed,
        EventType::Note => return Ok(Parsed::UnknownNote(f)),
        kind => completion(kind).map_or(Stage::Invoke, Stage::Complete),
    };
    let (due, wait) = (due(&event), event.wait);
    let (key, value) =
        (event.key.map(|KeyName(key)| key.as_ref().into()), event.value.unwrap_or_default());
    Ok(Parsed::Entry(Entry::Object(ObjectEvent {
        at,
        stage,
        f,
        key,
        error: event.error.map(text),
        value,
        wait,
        due,
    })))
}

fn lock_event(
    event: Line<'_>,
    at: EventRef,
    schema: Schema,
    names: &Names,
) -> Result<Parsed, String> {
    let (name, share, due) = (lower_case(&event.f), share(&event, schema)?, due(&event));
    let Some(action) = action(event_type(&event)?, &name, schema)? else {
        return Ok(Parsed::UnknownNote(name.into_owned()));
    };
    let refusal = match &event.error {
        Some(_) if event.has_error(BUSY) => Some(Refusal::Busy),
        Some(_) if event.has_error(NOT_OWNER) => Some(Refusal::NotOwner),
        _ => None,
    };
    let keys: Keys = one_or_many(event.key, event.keys, "key", |KeyName(key)| names.key(&key))?;
    check_keys(&keys)?;
    if keys.is_empty() && !matches!(action, Action::Complete(..)) {
        return Err(format!("this {name} names no lock; add `key` or `keys`"));
    }
    if action == Action::Note(ClientNote::Renew) && event.valid_until.is_none() {
        return Err("a renew note needs `valid_until`".into());
    }
    Ok(Parsed::Entry(Entry::Client(Event {
        at,
        action,
        keys,
        tokens: one_or_many(event.token.map(Some), event.tokens, "token", |token| token)?,
        valid_until: event.valid_until,
        wait: event.wait,
        due,
        refusal,
        error: event.error.filter(|_| refusal.is_none()).map(text),
        servers: event.servers.map(|servers| names.nodes(&servers)),
        share,
        names_share: event.mode.is_some() || event.permits.is_some(),
    })))
}

fn text(error: Value) -> String {
    if let Value::String(text) = error { text } else { error.to_string() }
}

fn due(event: &Line<'_>) -> u64 {
    event.due.unwrap_or(event.time).min(event.time)
}

fn share(event: &Line<'_>, schema: Schema) -> Result<Share, String> {
    let reads = event.has_mode(Mode::Read);
    match (schema, event.permits) {
        (Schema::Permits, permits) => Ok(Share::Permits(permits.unwrap_or(1))),
        (_, Some(_)) => {
            Err(r#"permits may be shared; add "workload":"semaphore" to the header"#.into())
        }
        (Schema::Modes, _) if reads => Ok(Share::Read),
        (Schema::Modes, _) if event.mode.is_some() && !event.has_mode(Mode::Write) => {
            Err("`mode` must be read or write".into())
        }
        _ if reads => {
            Err(r#"read locks may be shared; add "workload":"read-write" to the header"#.into())
        }
        _ => Ok(Share::Whole),
    }
}

fn lower_case(word: &str) -> Cow<'_, str> {
    match word.bytes().any(|byte| byte.is_ascii_uppercase()) {
        true => word.to_ascii_lowercase().into(),
        false => word.into(),
    }
}

fn event_type(event: &Line<'_>) -> Result<EventType, String> {
    EventType::parse(&event.kind).ok_or_else(|| {
        format!("unknown `type` {:?}; use invoke, ok, fail, info or note", lower_case(&event.kind))
    })
}

/// Returns `None` for a note of an unknown kind.
fn action(kind: EventType, name: &str, schema: Schema) -> Result<Option<Action>, String> {
    let function = match (kind, name) {
        (EventType::Note, "acquire" | "release") => {
            return Err(format!("{name} is an operation, not a note"));
        }
        (EventType::Note, _) => {
            let note = ClientNote::parse(name).filter(|note| *note != ClientNote::Sealed);
            return Ok(note.map(Action::Note));
        }
        (_, "acquire") => Function::Acquire,
        (_, "release") => Function::Release,
        (_, "downgrade") if matches!(schema, Schema::Modes) => Function::Downgrade,
        _ => {
            return Err(format!(
                "unknown operation {name:?}; `f` must be \"acquire\" or \"release\""
            ));
        }
    };
    let complete = |completion| Action::Complete(function, completion);
    Ok(Some(completion(kind).map_or(Action::Invoke(function), complete)))
}

fn completion(kind: EventType) -> Option<Completion> {
    match kind {
        EventType::Ok => Some(Completion::Ok),
        EventType::Fail => Some(Completion::Fail),
        EventType::Info => Some(Completion::Info),
        EventType::Invoke | EventType::Note => None,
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
