//! Builds the script call for each operation on each kind of lock.

use std::sync::atomic::Ordering;
use std::time::Duration;

use super::NodeLease;
use super::validity::Expiry;
use crate::lock_spec::LockKind;
use crate::net::{Call, Script};
use crate::runtime::Instant;
use crate::scripts;

const MAX_LATCH_TTL: Duration = Duration::from_secs(30);

impl NodeLease {
    /// The channel on which this owner is told that the lock may be free.
    pub(crate) fn channel(&self) -> String {
        match self.kind {
            LockKind::Fair => self.layout.waiter_channel(&self.owner),
            kind => kind.channel(&self.layout).concat(),
        }
    }

    /// A call that names only the lock's own key.
    fn call(&self, script: &'static Script) -> Call {
        Call::new(script, self.layout.slot, [&self.layout.lock]).bytes(&self.owner)
    }

    /// A call that names every key of this kind of lock.
    fn call_on_all_keys(&self, script: &'static Script) -> Call {
        match self.kind {
            LockKind::Plain | LockKind::RedLock => self.call(script),
            kind => Call::new(script, self.layout.slot, kind.keys(&self.layout)).bytes(&self.owner),
        }
    }

    /// Appends the keys and arguments that `acquire_shared.lua` reads.
    fn asking_for_grant(&self, call: Call, names_counter: bool) -> Call {
        let call = if names_counter { call.key(&self.layout.token_counter()) } else { call };
        call.optional_key(&self.layout.unlock_latch(&self.owner))
            .number(self.options.lease.as_millis())
            .bytes(self.token_rule())
            .acknowledged()
    }

    /// Appends the arguments that the shared Lua helpers read from the end of `ARGV`.
    fn with_helper_arguments(&self, call: Call) -> Call {
        match self.kind {
            LockKind::Plain | LockKind::Fair | LockKind::RedLock => call,
            LockKind::Read | LockKind::Write => call.bytes(&self.layout.tagged),
            LockKind::ExpirablePermits(count) => call.number(count).bytes(self.permit_id_prefix),
            LockKind::PlainPermits(count) => call.number(count),
        }
    }

    fn token_rule(&self) -> &'static str {
        match (self.options.fenced, self.kind) {
            (false, _) => "none",
            (true, LockKind::RedLock) => "peek",
            (true, _) if self.client.longest_confirmation().is_some() => "time",
            (true, _) => "next",
        }
    }

    pub(super) fn take_over_call(&self, givers: &str) -> Call {
        let call = match self.kind {
            LockKind::Read => self.call_on_all_keys(&scripts::READ_TAKE_OVER),
            LockKind::ExpirablePermits(_) => {
                self.call_on_all_keys(&scripts::EXPIRABLE_PERMITS_TAKE_OVER)
            }
            _ => self.call(&scripts::TAKE_OVER),
        };
        let call = self.asking_for_grant(call, self.options.fenced);
        self.with_helper_arguments(call.bytes(givers).grants())
    }

    pub(super) fn acquire_call(&self, join_queue: bool) -> Call {
        let script = match self.kind {
            LockKind::Plain | LockKind::RedLock => &scripts::ACQUIRE,
            LockKind::Fair => &scripts::FAIR_ACQUIRE,
            LockKind::Read => &scripts::READ_ACQUIRE,
            LockKind::Write => &scripts::WRITE_ACQUIRE,
            LockKind::ExpirablePermits(_) => &scripts::EXPIRABLE_PERMITS_ACQUIRE,
            LockKind::PlainPermits(_) => &scripts::PLAIN_PERMITS_ACQUIRE,
        };
        let names_counter = self.kind == LockKind::Fair || self.options.fenced;
        let call = self.asking_for_grant(self.call_on_all_keys(script), names_counter);
        // A plain semaphore's permits have no lease, so no delay could outlast them.
        let call = if let LockKind::PlainPermits(_) = self.kind { call } else { call.grants() };
        self.with_helper_arguments(match self.kind {
            LockKind::Fair => {
                let timeout = self.client.settings().waiter_timeout;
                call.number(if join_queue { timeout.as_millis() } else { 0 })
                    .joined(&self.layout.channel())
                    .bytes(self.client.publish_command())
            }
            LockKind::PlainPermits(_) => {
                call.bytes(self.client.withdrawals().seen(&self.layout.lock))
            }
            LockKind::Read => call.bytes(self.writer.as_deref().unwrap_or_default()),
            LockKind::ExpirablePermits(_) => {
                call.bytes(self.channel()).bytes(self.client.publish_command())
            }
            LockKind::Plain | LockKind::RedLock => call.batched(1),
            LockKind::Write => call,
        })
    }

    pub(crate) fn renewal_call(&self, sent: Instant, expiry: Expiry) -> Call {
        let call = match self.kind {
            LockKind::Read | LockKind::Write => self.call_on_all_keys(&scripts::READ_WRITE_RENEW),
            LockKind::ExpirablePermits(_) => {
                self.call_on_all_keys(&scripts::EXPIRABLE_PERMITS_RENEW)
            }
            _ => self.call(&scripts::RENEW),
        };
        self.with_helper_arguments(call.number(expiry.millis_after(sent))).acknowledged().renews()
    }

    pub(super) fn raise_token_call(&self, token: u64, may_repeat: bool) -> Call {
        let call = self.call(&scripts::RAISE_TOKEN).key(&self.layout.token_counter());
        call.number(token).flag(may_repeat).acknowledged()
    }

    /// Returns `None` for permits, which have no hold count in Redis.
    pub(super) fn set_count_call(&self, count: u32) -> Option<Call> {
        let call = match self.kind {
            LockKind::ExpirablePermits(_) | LockKind::PlainPermits(_) => return None,
            LockKind::Read => self.call_on_all_keys(&scripts::READ_SET_COUNT),
            _ => self.call(&scripts::SET_COUNT),
        };
        Some(self.with_helper_arguments(call.number(count)))
    }

    pub(super) fn release_call(&self, publish: bool, unanswered: bool) -> Call {
        let script = match self.kind {
            LockKind::Plain | LockKind::RedLock => &scripts::RELEASE,
            LockKind::Fair => &scripts::FAIR_RELEASE,
            LockKind::Read | LockKind::Write => &scripts::READ_WRITE_RELEASE,
            LockKind::ExpirablePermits(_) => &scripts::EXPIRABLE_PERMITS_RELEASE,
            LockKind::PlainPermits(_) => &scripts::PLAIN_PERMITS_RELEASE,
        };
        let (call, latch) = (self.call_on_all_keys(script), self.layout.unlock_latch(&self.owner));
        let call = match self.kind {
            _ if !unanswered => call,
            // No lease would undo a late acquire, so the withdrawal must wait out a migration.
            LockKind::PlainPermits(_) => call.key(&latch),
            _ => call.optional_key(&latch),
        };
        let call = call
            .joined(&self.kind.channel(&self.layout))
            .bytes(if publish { self.client.publish_command() } else { "" })
            .number((self.options.lease / 2).min(MAX_LATCH_TTL).as_millis());
        match self.kind {
            // A withdrawal is rare, and goes alone.
            LockKind::Plain | LockKind::RedLock if !unanswered => call.batched(2),
            _ if self.is_forgotten.load(Ordering::Acquire) => call.number(0),
            _ => self.with_helper_arguments(call),
        }
    }
}
