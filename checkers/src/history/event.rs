//! The events of a history.

use std::rc::Rc;

use lockstorm_protocol::history::{ClientNote, Note};
use serde::Serialize;
use serde_json::Value;
use smallvec::SmallVec;

use super::{Key, NodeSet};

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
    /// The same note, typed. `None` if it is of an unknown kind.
    pub parsed: Option<Note>,
}

/// Identifies a client's event.
#[derive(Clone, Copy)]
pub(crate) struct EventRef {
    pub(crate) line: u64,
    pub(crate) time: u64,
    pub(crate) process: u64,
}

/// What was timed: to its completion, from when it was `due` or else from its invocation.
#[derive(Clone, Copy, Debug, Eq, Hash, Ord, PartialEq, PartialOrd, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Operation {
    /// An outermost acquire, waiting included.
    Acquire,
    /// The release that frees the lock.
    Release,
    /// An acquire by the holder.
    Reentry,
    /// A release that leaves the lock held.
    InnerRelease,
    /// A writer's change into a reader.
    Downgrade,
    /// On a data object, anything that changes nothing.
    Read,
    /// On a data object, anything else.
    Write,
}

/// How an operation ended.
#[derive(Clone, Copy, Debug, Eq, Hash, Ord, PartialEq, PartialOrd, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Completion {
    /// It happened.
    Ok,
    /// The caller was refused.
    Fail,
    /// Unknown.
    Info,
}

display_as_serialized!(Operation, Completion);

pub(crate) enum Entry {
    Client(Event),
    Object(ObjectEvent),
    Harness(Box<HarnessNote>),
}

pub(crate) struct Event {
    pub(crate) at: EventRef,
    pub(crate) action: Action,
    pub(crate) keys: Keys,
    pub(crate) tokens: SmallVec<[Option<u64>; 1]>,
    pub(crate) valid_until: Option<u64>,
    pub(crate) wait: Option<u64>,
    pub(crate) due: u64,
    pub(crate) refusal: Option<Refusal>,
    /// Any other `error`.
    pub(crate) error: Option<String>,
    pub(crate) servers: Option<NodeSet>,
    pub(crate) share: Share,
    /// Whether the line has a `mode` or `permits`.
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
    pub(crate) at: EventRef,
    pub(crate) stage: Stage,
    pub(crate) f: String,
    pub(crate) key: Option<Rc<str>>,
    pub(crate) error: Option<String>,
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
    Note(ClientNote),
}

/// The errors that have a fixed meaning.
#[derive(Clone, Copy, Eq, PartialEq)]
pub(crate) enum Refusal {
    Busy,
    NotOwner,
}
