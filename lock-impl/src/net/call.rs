//! One invocation of a script, and its reply.

use std::sync::atomic::{AtomicU32, Ordering};

use redis::{Cmd, Value};

use crate::error::{Error, ErrorKind, Result};

pub(crate) struct Script {
    source: &'static str,
    hash: String,
    /// This script's bit in the set of those that a connection has sent in full.
    pub(super) bit: u64,
}

impl Script {
    pub(crate) fn new(source: &'static str) -> Self {
        static COUNT: AtomicU32 = AtomicU32::new(0);
        let bit = 1u64.rotate_left(COUNT.fetch_add(1, Ordering::Relaxed));
        Self { source, hash: redis::Script::new(source).get_hash().to_owned(), bit }
    }
}

/// How a call is sent to a Cluster node.
#[derive(Clone, Copy, Eq, PartialEq)]
pub(super) enum Route {
    Direct,
    /// Without its optional key, to the owner of a migrating slot.
    Trimmed,
    /// The same, following an `ASK` to the slot's next owner.
    Asking,
}

pub(crate) struct Call {
    pub(super) script: &'static Script,
    pub(super) slot: u16,
    pub(super) needs_acks: bool,
    pub(super) may_resend: bool,
    keys: Vec<String>,
    pub(super) optional_key: Option<String>,
    arguments: Vec<String>,
}

impl Call {
    pub(crate) fn new(script: &'static Script, slot: u16, keys: Vec<String>) -> Self {
        Self {
            script,
            slot,
            needs_acks: false,
            may_resend: true,
            keys,
            optional_key: None,
            arguments: Vec::new(),
        }
    }

    /// Adds a last key that is left out while the slot migrates, when Redis refuses to run
    /// anything that names several keys.
    pub(crate) fn optional_key(self, optional_key: Option<String>) -> Self {
        Self { optional_key, ..self }
    }

    pub(crate) fn argument(mut self, argument: impl ToString) -> Self {
        self.arguments.push(argument.to_string());
        self
    }

    /// A yes counts only once the configured number of replicas has it.
    pub(crate) fn acknowledged(self) -> Self {
        Self { needs_acks: true, ..self }
    }

    /// For a script that would do harm if it ran twice.
    pub(crate) fn at_most_once(self) -> Self {
        Self { may_resend: false, ..self }
    }

    pub(super) fn command(&self, with_source: bool, route: Route) -> Cmd {
        let optional_key = self.optional_key.as_ref().filter(|_| route == Route::Direct);
        let mut command = Cmd::with_capacity(12, 384);
        match with_source {
            true => command.arg("EVAL").arg(self.script.source),
            false => command.arg("EVALSHA").arg(&self.script.hash),
        };
        command.arg(self.keys.len() + usize::from(optional_key.is_some()));
        command.arg(&self.keys).arg(optional_key).arg(&self.arguments);
        command
    }
}

/// Every script answers with a yes or no, and one number.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Reply {
    pub(crate) yes: bool,
    pub(crate) number: i64,
    /// An earlier copy of the command went unanswered, and may have run.
    pub(crate) resent: bool,
}

impl Reply {
    pub(crate) const NO: Self = Self { yes: false, number: 0, resent: false };

    pub(super) fn parse(server: &str, value: Value) -> Result<Self> {
        match value.as_sequence() {
            Some(&[Value::Int(yes), Value::Int(number)]) => {
                Ok(Self { yes: yes == 1, number, resent: false })
            }
            _ => Err(Error::new(ErrorKind::Refused, format!("{server} answered {value:?}"))),
        }
    }
}
