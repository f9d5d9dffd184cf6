//! The script, keys and arguments with which each kind of claim does each thing.

use std::sync::atomic::Ordering;
use std::time::Duration;

use super::Claim;
use crate::net::{Call, Script};
use crate::part::Kind;
use crate::scripts;

const LONGEST_LATCH: Duration = Duration::from_secs(30);

impl Claim {
    /// Where this owner hears that the lock may be free.
    pub(crate) fn channel(&self) -> String {
        match self.kind {
            Kind::Fair => self.layout.waiter_channel(&self.owner),
            kind => kind.channel(&self.layout),
        }
    }

    fn call(&self, script: &'static Script, keys: Vec<String>) -> Call {
        Call::new(script, self.layout.slot, keys).bytes(&self.owner)
    }

    /// What the kind's shared functions find at the end of the arguments.
    fn signed(&self, call: Call) -> Call {
        match self.kind {
            Kind::Plain | Kind::Fair | Kind::Quorum => call,
            Kind::Read | Kind::Write => call.bytes(&self.layout.tagged),
            Kind::Leased(count) => call.argument(count).bytes(self.stem),
            Kind::Counted(count) => call.argument(count),
        }
    }

    pub(super) fn acquire_call(&self, join_queue: bool) -> Call {
        let script = match self.kind {
            Kind::Plain | Kind::Quorum => &scripts::ACQUIRE,
            Kind::Fair => &scripts::FAIR_ACQUIRE,
            Kind::Read => &scripts::READ_ACQUIRE,
            Kind::Write => &scripts::WRITE_ACQUIRE,
            Kind::Leased(_) => &scripts::LEASED_ACQUIRE,
            Kind::Counted(_) => &scripts::COUNTED_ACQUIRE,
        };
        let token_rule = match (self.terms.fenced, self.kind) {
            (false, _) => "none",
            (true, Kind::Quorum) => "peek",
            (true, _) => "next",
        };
        let mut keys = self.kind.keys(&self.layout);
        if self.kind == Kind::Fair || self.terms.fenced {
            keys.push(self.layout.token_counter());
        }
        let call = self
            .call(script, keys)
            .optional_key(Some(self.layout.latch(&self.owner)))
            .argument(self.terms.lease.as_millis())
            .bytes(token_rule)
            .acknowledged();
        self.signed(match self.kind {
            Kind::Fair if join_queue => {
                call.argument(self.client.settings().waiter_timeout.as_millis())
            }
            Kind::Fair => call.argument(0),
            Kind::Read => call.bytes(self.writer.as_deref().unwrap_or_default()),
            Kind::Leased(_) => call.bytes(self.channel()).bytes(self.client.publish_command()),
            _ => call,
        })
    }

    pub(crate) fn renewal(&self) -> Call {
        let (script, keys) = match self.kind {
            Kind::Read | Kind::Write => (&scripts::READ_WRITE_RENEW, self.kind.keys(&self.layout)),
            Kind::Leased(_) => (&scripts::LEASED_RENEW, self.kind.keys(&self.layout)),
            _ => (&scripts::RENEW, vec![self.layout.lock.clone()]),
        };
        self.signed(self.call(script, keys).argument(self.terms.lease.as_millis())).acknowledged()
    }

    pub(super) fn raise_token_call(&self, token: u64, may_repeat: bool) -> Call {
        let keys = vec![self.layout.lock.clone(), self.layout.token_counter()];
        self.call(&scripts::RAISE_TOKEN, keys).argument(token).argument(may_repeat).acknowledged()
    }

    /// `None` where Redis keeps no hold count.
    pub(super) fn set_count_call(&self, count: u32) -> Option<Call> {
        let (script, keys) = match self.kind {
            Kind::Leased(_) | Kind::Counted(_) => return None,
            Kind::Read => (&scripts::READ_SET_COUNT, self.kind.keys(&self.layout)),
            _ => (&scripts::SET_COUNT, vec![self.layout.lock.clone()]),
        };
        Some(self.signed(self.call(script, keys).argument(count)))
    }

    pub(super) fn release_call(&self, announce: bool, unanswered: bool) -> Call {
        let script = match self.kind {
            Kind::Plain | Kind::Quorum => &scripts::RELEASE,
            Kind::Fair => &scripts::FAIR_RELEASE,
            Kind::Read | Kind::Write => &scripts::READ_WRITE_RELEASE,
            Kind::Leased(_) => &scripts::LEASED_RELEASE,
            Kind::Counted(_) => &scripts::COUNTED_RELEASE,
        };
        let call = self
            .call(script, self.kind.keys(&self.layout))
            .optional_key(unanswered.then(|| self.layout.latch(&self.owner)))
            .bytes(self.kind.channel(&self.layout))
            .bytes(if announce { self.client.publish_command() } else { "" })
            .argument((self.terms.lease / 2).min(LONGEST_LATCH).as_millis());
        if self.is_forgotten.load(Ordering::Acquire) { call.argument(0) } else { self.signed(call) }
    }
}
