//! The events of a history.

use std::rc::Rc;

use serde_json::Value;
use smallvec::SmallVec;

use crate::evidence::Mark;
use crate::measures::Completion;

pub(crate) type Key = Rc<str>;
pub(crate) type Keys = SmallVec<[Key; 1]>;

/// A note by the harness, such as the start of a fault.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct HarnessNote {
    /// Its line, counted from 1.
    pub line: u64,
    /// When, in the history's nanoseconds.
    pub time: u64,
    /// What happened: the event's `f`.
    pub name: String,
    /// The details, or null.
    pub value: Value,
}

impl HarnessNote {
    /// The fault that this note starts. Jepsen's plain `start` names none.
    pub(crate) fn started(&self) -> Option<&str> {
        self.name.strip_prefix("start-").or((self.name == "start").then_some("fault"))
    }

    pub(crate) fn stopped(&self) -> Option<&str> {
        self.name.strip_prefix("stop-").or((self.name == "stop").then_some("fault"))
    }

    /// For a `stall`, how long the harness had been kept from running.
    pub(crate) fn stall(&self) -> Option<u64> {
        self.value["duration"].as_u64().filter(|_| self.name == "stall")
    }
}

pub(crate) enum Entry {
    Client(Event),
    Object(ObjectEvent),
    Harness(HarnessNote),
}

pub(crate) struct Event {
    pub(crate) line: u64,
    pub(crate) time: u64,
    pub(crate) process: u64,
    pub(crate) action: Action,
    pub(crate) keys: Keys,
    pub(crate) tokens: SmallVec<[Option<u64>; 1]>,
    pub(crate) valid_until: Option<u64>,
    pub(crate) wait: Option<u64>,
    pub(crate) due: u64,
    pub(crate) refusal: Option<Refusal>,
    pub(crate) share: Share,
    /// Whether the line itself says so.
    pub(crate) names_share: bool,
}

/// How much of its key an acquire asks for.
#[derive(Clone, Copy, Eq, PartialEq)]
pub(crate) enum Share {
    Whole,
    Read,
    Permits(u32),
}

pub(crate) struct ObjectEvent {
    pub(crate) at: Mark,
    pub(crate) stage: Stage,
    pub(crate) f: String,
    pub(crate) key: Option<Key>,
    pub(crate) value: Value,
    pub(crate) wait: Option<u64>,
    pub(crate) due: u64,
}

#[derive(Clone, Copy)]
pub(crate) enum Stage {
    Invoke,
    Complete(Completion),
    Sealed,
}

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(crate) enum Function {
    Acquire,
    Release,
    Downgrade,
}

#[derive(Clone, Copy, Eq, PartialEq)]
pub(crate) enum Action {
    Invoke(Function),
    Complete(Function, Completion),
    Note(Note),
}

#[derive(Clone, Copy, Eq, PartialEq)]
pub(crate) enum Note {
    Renew,
    Lost,
    Queued,
    Cancel,
    Read,
    Write,
}

/// The errors that have a fixed meaning.
#[derive(Clone, Copy, Eq, PartialEq)]
pub(crate) enum Refusal {
    Busy,
    NotOwner,
}
