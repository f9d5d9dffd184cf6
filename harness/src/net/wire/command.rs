//! A command that a worker sent, and what came of it.

use std::time::Instant;

use super::frames::Items;

/// Each may carry a password, or be answered with one.
const SECRET: [&str; 6] = ["AUTH", "HELLO", "ACL", "CONFIG", "MIGRATE", "SENTINEL"];

/// What the wire has to know of a command, from its name.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Verb {
    /// Its first argument is a script's text.
    Eval,
    /// Its first argument is a script's hash, or a function's name.
    Call,
    Subscribe,
    Unsubscribe,
    Exec,
    Wait,
    /// It concerns the connection or the server, and no key.
    Housekeeping,
    Other,
}

impl Verb {
    pub fn of(name: &[u8]) -> Self {
        let mut upper = [0; 12];
        let Some(upper) = upper.get_mut(..name.len()) else { return Self::Other };
        upper.copy_from_slice(name);
        upper.make_ascii_uppercase();
        match &*upper {
            b"EVAL" | b"EVAL_RO" => Self::Eval,
            b"EVALSHA" | b"EVALSHA_RO" | b"FCALL" | b"FCALL_RO" => Self::Call,
            b"SUBSCRIBE" | b"PSUBSCRIBE" | b"SSUBSCRIBE" => Self::Subscribe,
            b"UNSUBSCRIBE" | b"PUNSUBSCRIBE" | b"SUNSUBSCRIBE" => Self::Unsubscribe,
            b"EXEC" => Self::Exec,
            b"WAIT" | b"WAITAOF" => Self::Wait,
            b"ACL" | b"ASKING" | b"AUTH" | b"CLIENT" | b"CLUSTER" | b"COMMAND" | b"CONFIG"
            | b"DISCARD" | b"ECHO" | b"FUNCTION" | b"HELLO" | b"INFO" | b"MIGRATE" | b"MONITOR"
            | b"MULTI" | b"PING" | b"PSYNC" | b"QUIT" | b"READONLY" | b"READWRITE" | b"RESET"
            | b"ROLE" | b"SCRIPT" | b"SELECT" | b"SENTINEL" | b"SYNC" | b"TIME" => {
                Self::Housekeeping
            }
            _ => Self::Other,
        }
    }
}

#[derive(Clone)]
pub struct Command {
    /// Its words, as [`Items`].
    pub(super) items: Vec<u8>,
    /// Whether it had more words than these, or a longer last one.
    pub is_cut: bool,
    pub verb: Verb,
    /// When the proxy passed it on.
    pub sent: Instant,
}

impl Command {
    pub(super) fn new(items: Items<'_>, is_cut: bool, sent: Instant) -> Self {
        let verb = items.into_iter().next().map_or(Verb::Other, |(_, name)| Verb::of(name));
        Self { items: items.0.to_vec(), is_cut, verb, sent }
    }

    pub fn words(&self) -> impl Iterator<Item = &[u8]> {
        Items(&self.items).map(|(_, word)| word)
    }

    /// Whether it begins with these words, in any letter case.
    pub fn is(&self, start: &[&str]) -> bool {
        let mut words = self.words();
        start.iter().all(|it| words.next().is_some_and(|w| w.eq_ignore_ascii_case(it.as_bytes())))
    }

    /// The arguments that could name a key. A script may take a name among its values.
    pub fn arguments(&self) -> impl Iterator<Item = &[u8]> {
        let (skipped, most) = match self.verb {
            Verb::Eval | Verb::Call => (2, usize::MAX),
            Verb::Housekeeping | Verb::Wait => (0, 0),
            _ => (1, usize::MAX),
        };
        self.words().skip(skipped).take(most)
    }

    /// The text of the script that it runs or loads.
    pub fn script(&self) -> Option<&[u8]> {
        match self.verb {
            Verb::Eval => self.words().nth(1),
            Verb::Housekeeping if self.is(&["SCRIPT", "LOAD"]) => self.words().nth(2),
            _ => None,
        }
    }

    pub fn is_secret(&self) -> bool {
        self.verb == Verb::Housekeeping && SECRET.iter().any(|name| self.is(&[name]))
    }

    #[cfg(test)]
    pub fn parse(words: &str) -> Self {
        let mut items = Vec::new();
        for word in words.split('|') {
            super::frames::push_item(&mut items, super::frames::BULK, word.as_bytes());
        }
        Self::new(Items(&items), false, Instant::now())
    }
}

/// A command with its own reply. One in a transaction has its part of the reply to `EXEC`.
pub struct Exchange {
    pub command: Command,
    /// The start of the reply, as [`Items`].
    pub(super) reply: Vec<u8>,
    /// It is false after an error, such as NOSCRIPT, and in a transaction that did not run.
    pub succeeded: bool,
}

impl Exchange {
    pub(super) fn new(command: Command, reply: Items<'_>) -> Self {
        let succeeded = !matches!(reply.0.first(), Some(b'-' | b'!'));
        Self { command, reply: reply.0.to_vec(), succeeded }
    }
}
