//! The fields that a history and the driver protocol have in common.

use serde::{Deserialize, Serialize};

/// The error of an acquire that was refused because another client has the lock.
pub const BUSY: &str = "busy";
/// The error of a release that was refused because the caller does not have the lock.
pub const NOT_OWNER: &str = "not-owner";

/// The `type` of an event or of a driver's message.
#[derive(Clone, Copy, Debug, Default, Deserialize, Eq, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum EventType {
    /// An operation begins. Only a history has these.
    Invoke,
    /// The operation happened.
    #[default]
    Ok,
    /// The operation did not happen.
    Fail,
    /// The operation's outcome is unknown.
    Info,
    /// Something happened at an instant.
    Note,
}

impl EventType {
    /// Its name in JSON.
    #[must_use]
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Invoke => "invoke",
            Self::Ok => "ok",
            Self::Fail => "fail",
            Self::Info => "info",
            Self::Note => "note",
        }
    }

    /// The type with this name, in any letter case.
    #[must_use]
    pub fn parse(name: &str) -> Option<Self> {
        let all = [Self::Invoke, Self::Ok, Self::Note, Self::Fail, Self::Info];
        all.into_iter().find(|it| it.as_str().eq_ignore_ascii_case(name))
    }
}

/// An operation's keys and tokens. One is written as `key` or `token`, and several as `keys` or
/// `tokens`.
#[derive(Clone, Debug, Default, Deserialize, Eq, PartialEq, Serialize)]
pub struct Keyed {
    #[serde(skip_serializing_if = "Option::is_none")]
    key: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    keys: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    token: Option<u64>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    tokens: Vec<u64>,
}

impl Keyed {
    /// Either list may be empty.
    #[must_use]
    pub fn new(keys: &[String], tokens: &[u64]) -> Self {
        let ((key, keys), (token, tokens)) = (one_or_many(keys), one_or_many(tokens));
        Self { key, keys, token, tokens }
    }

    /// The keys, however they were written.
    #[must_use]
    pub fn keys(&self) -> Vec<String> {
        self.key.iter().chain(&self.keys).cloned().collect()
    }

    /// The tokens, in the order of the keys.
    #[must_use]
    pub fn tokens(&self) -> Vec<u64> {
        self.token.iter().chain(&self.tokens).copied().collect()
    }
}

fn one_or_many<T: Clone>(items: &[T]) -> (Option<T>, Vec<T>) {
    match items {
        [one] => (Some(one.clone()), Vec::new()),
        many => (None, many.to_vec()),
    }
}

/// How much of a key an acquire asks for. The default is the whole of a lock.
#[derive(Clone, Copy, Debug, Default, Deserialize, Eq, PartialEq, Serialize)]
pub struct Share {
    /// The side of a read-write lock.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mode: Option<Mode>,
    /// The number of a semaphore's permits.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub permits: Option<u32>,
}

/// A side of a read-write lock.
#[derive(Clone, Copy, Debug, Deserialize, Eq, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Mode {
    /// Shared with other readers.
    Read,
    /// Exclusive.
    Write,
}

impl Mode {
    /// Its name in JSON.
    #[must_use]
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Read => "read",
            Self::Write => "write",
        }
    }
}
