//! One invocation of a script, and its reply.

use std::sync::atomic::{AtomicU32, Ordering};

use redis::{Cmd, RedisWrite, Value};

use super::words::Words;
use crate::error::{Error, ErrorKind, Result};

pub(crate) struct Script {
    source: &'static str,
    hash: String,
    /// The script's bit in a connection's mask of the scripts whose source it has already sent.
    pub(super) bit: u64,
}

impl Script {
    pub(crate) fn new(source: &'static str) -> Self {
        static COUNT: AtomicU32 = AtomicU32::new(0);
        let bit = 1u64.rotate_left(COUNT.fetch_add(1, Ordering::Relaxed));
        Self { source, hash: redis::Script::new(source).get_hash().to_owned(), bit }
    }
}

/// How a call is sent to a node.
#[derive(Clone, Copy, Eq, PartialEq)]
pub(super) enum Route {
    Direct,
    /// The call goes to the owner of a migrating slot, without its optional key.
    WithoutOptionalKey,
    /// The call follows an `ASK` to the slot's next owner, without its optional key.
    Asking,
    /// The call goes to a Cluster replica, which serves reads only after `READONLY`.
    #[cfg(feature = "collections")]
    ReadOnly,
    /// The call goes to any other replica.
    #[cfg(feature = "collections")]
    Replica,
}

impl Route {
    /// The command that goes before each call.
    pub(super) fn preamble(self) -> Option<&'static str> {
        match self {
            Self::Direct | Self::WithoutOptionalKey => None,
            Self::Asking => Some("ASKING"),
            #[cfg(feature = "collections")]
            Self::ReadOnly => Some("READONLY"),
            #[cfg(feature = "collections")]
            Self::Replica => None,
        }
    }

    pub(super) fn is_for_replica(self) -> bool {
        !matches!(self, Self::Direct | Self::WithoutOptionalKey | Self::Asking)
    }
}

/// What a yes to a call means for a lease.
#[derive(Clone, Copy, Eq, PartialEq)]
pub(super) enum Purpose {
    Grant,
    Renewal,
    Other,
}

#[derive(Clone)]
pub(crate) struct Call {
    pub(super) script: &'static Script,
    pub(super) slot: u16,
    pub(super) purpose: Purpose,
    pub(super) needs_acks: bool,
    pub(super) no_needs_acks: bool,
    pub(super) may_resend: bool,
    keys: Words,
    pub(super) has_optional_key: bool,
    arguments: Words,
    /// If the call may join a batch, this many of its first arguments are its own.
    own_arguments: Option<usize>,
}

impl Call {
    pub(crate) fn new(
        script: &'static Script,
        slot: u16,
        keys: impl IntoIterator<Item: AsRef<[u8]>>,
    ) -> Self {
        Self {
            script,
            slot,
            purpose: Purpose::Other,
            needs_acks: false,
            no_needs_acks: false,
            may_resend: true,
            keys: keys.into_iter().collect(),
            has_optional_key: false,
            arguments: Words::default(),
            own_arguments: None,
        }
    }

    /// Adds a key, given in pieces.
    pub(crate) fn key(mut self, pieces: &[&str]) -> Self {
        self.keys.push_joined(pieces);
        self
    }

    /// Adds a last key that is left out while the slot migrates, when Redis refuses to run
    /// anything that names several keys.
    pub(crate) fn optional_key(self, pieces: &[&str]) -> Self {
        Self { has_optional_key: true, ..self.key(pieces) }
    }

    pub(crate) fn number(self, argument: impl itoa::Integer) -> Self {
        self.bytes(itoa::Buffer::new().format(argument))
    }

    pub(crate) fn flag(self, argument: bool) -> Self {
        self.bytes(if argument { "true" } else { "false" })
    }

    pub(crate) fn bytes(mut self, argument: impl AsRef<[u8]>) -> Self {
        self.arguments.push(argument.as_ref());
        self
    }

    /// Adds an argument, given in pieces.
    pub(crate) fn joined(mut self, pieces: &[&str]) -> Self {
        self.arguments.push_joined(pieces);
        self
    }

    /// Lets the call join a batch of calls that differ from it only in their keys and their first
    /// `own_arguments`. The script then gets all their keys, and the others' own arguments after
    /// the first call's. It must reply with one number for them all, or with a list, which has a
    /// null for a call that failed and changed nothing.
    pub(crate) fn batched(self, own_arguments: usize) -> Self {
        Self { own_arguments: Some(own_arguments), ..self }
    }

    /// Makes a successful reply wait for the configured number of replica acknowledgements.
    pub(crate) fn acknowledged(self) -> Self {
        Self { needs_acks: true, ..self }
    }

    /// Makes a no wait for them as well. The script must reply no only if it changed nothing.
    pub(crate) fn acknowledged_even_if_no(self) -> Self {
        Self { no_needs_acks: true, ..self.acknowledged() }
    }

    /// Marks a call whose yes begins a lease, and so must wait out a lock-delay.
    pub(crate) fn grants(self) -> Self {
        Self { purpose: Purpose::Grant, ..self }
    }

    /// Marks a call whose yes prolongs a lease, and so counts only on a confirmed primary.
    pub(crate) fn renews(self) -> Self {
        Self { purpose: Purpose::Renewal, ..self }
    }

    /// Forbids resending, for a script that would do harm if it ran twice.
    pub(crate) fn at_most_once(self) -> Self {
        Self { may_resend: false, ..self }
    }

    pub(super) fn may_be_batched(&self) -> bool {
        self.own_arguments.is_some()
    }

    /// The bytes of its keys and arguments.
    pub(super) fn size(&self) -> usize {
        self.keys.size() + self.arguments.size()
    }

    /// Appends `other` to this call, which has `count` calls in it, if one script call can do both.
    pub(super) fn merge(&mut self, count: usize, other: &Self) -> bool {
        let Some(own) = other.own_arguments else { return false };
        let fits = self.slot == other.slot
            && std::ptr::eq(self.script, other.script)
            && self.keys.len() == count * other.keys.len()
            && (own..other.arguments.len()).all(|at| self.arguments[at] == other.arguments[at]);
        if fits {
            self.keys.extend(other.keys.iter());
            self.arguments.extend(other.arguments.iter().take(own));
        }
        fits
    }

    pub(super) fn command(&self, with_source: bool, route: Route) -> Cmd {
        let keys = self.keys.len() - usize::from(self.has_optional_key && route != Route::Direct);
        let mut command = Cmd::with_capacity(3 + keys + self.arguments.len(), 64 + self.size());
        match with_source {
            true => command.arg("EVAL").arg(self.script.source),
            false => command.arg("EVALSHA").arg(self.script.hash.as_str()),
        };
        command.arg(keys);
        for word in self.keys.iter().take(keys).chain(self.arguments.iter()) {
            command.write_arg(word);
        }
        command
    }
}

/// Every script replies with a yes or no, one number, and any number of values. A bare number means
/// yes, which saves the server from building a Lua table.
#[derive(Clone, Debug)]
pub(crate) struct Reply {
    pub(crate) yes: bool,
    pub(crate) number: i64,
    pub(crate) values: Vec<Vec<u8>>,
    /// An earlier copy of the command went unanswered, and may have run.
    pub(crate) resent: bool,
}

impl Reply {
    pub(crate) const NO: Self = Self { yes: false, number: 0, values: Vec::new(), resent: false };

    pub(crate) fn yes() -> Self {
        Self { yes: true, ..Self::NO }
    }

    pub(super) fn parse(server: &str, value: Value) -> Result<Self> {
        if let Value::Int(number) = value {
            return Ok(Self { number, ..Self::yes() });
        }
        let parse = || {
            // A number that a Lua number cannot hold exactly comes as text.
            if let Value::BulkString(digits) = &value {
                return Some(Self {
                    number: str::from_utf8(digits).ok()?.parse().ok()?,
                    ..Self::yes()
                });
            }
            let mut items = value.into_sequence().ok()?.into_iter();
            let (Value::Int(yes), Value::Int(number)) = (items.next()?, items.next()?) else {
                return None;
            };
            let bytes = |item| if let Value::BulkString(bytes) = item { Some(bytes) } else { None };
            Some(Self {
                yes: yes == 1,
                number,
                values: items.map(bytes).collect::<Option<_>>()?,
                resent: false,
            })
        };
        parse().ok_or_else(|| {
            Error::new(ErrorKind::Refused, format!("{server} gave a reply that no script does"))
        })
    }
}
