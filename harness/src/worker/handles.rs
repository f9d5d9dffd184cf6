//! The optional operations on a hold: extending it, and releasing it late or twice.

use std::time::Duration;

use anyhow::{Result, ensure};
use lockstorm_protocol::driver::{Operation, UNSUPPORTED};
use lockstorm_protocol::{EventType, NOT_OWNER};

use super::Session;
use super::pending_ops::{Answer, Invocation};

impl Session {
    /// The history gets only the outcome: a new deadline, or the loss of the lock.
    pub async fn extend(
        &self,
        process: u64,
        key: &str,
        hold: u64,
        lease: Duration,
    ) -> Result<Answer> {
        let invoked = self.pending.lock().recorder.as_ref().map_or(0, |it| it.now());
        let (key, lease_ms) = (key.to_owned(), lease.as_millis() as u64);
        let answer = self.call_declared(Operation::Extend { process, key, lease_ms }).await?;
        if answer.message.kind == EventType::Ok {
            self.pending.lock().extend(hold, invoked, answer.message.valid_ms);
        } else if answer.message.is_refusal(NOT_OWNER) {
            self.pending.lock().give_up(hold);
        }
        Ok(answer)
    }

    /// The hold ended with the first release, so this one is not in the history.
    pub async fn release_again(&self, process: u64, key: &str) -> Result<Answer> {
        self.call_declared(Operation::ReleaseAgain { process, key: key.to_owned() }).await
    }

    /// From now on, the calls of `successor` go to the driver as those of `process`.
    pub async fn set_aside(&self, process: u64, key: &str, successor: u64) -> Result<()> {
        self.second_handles.lock().insert(successor, process);
        self.call_declared(Operation::SetAside { process, key: key.to_owned() }).await.map(drop)
    }

    pub async fn release_stale(&self, process: u64, key: &str) -> Result<Answer> {
        let (keys, key) = (vec![key.to_owned()], key.to_owned());
        let invocation = Invocation { process, f: "release".into(), keys, ..Invocation::default() };
        self.call(Operation::ReleaseStale { process, key }, Some(invocation)).await
    }

    /// Whether it holds nothing, and has no call open.
    pub fn is_idle(&self) -> bool {
        self.pending.lock().trusted_until().is_none() && !self.has_hung()
    }

    /// When a holder that knows no deadline last sent a `renew` note, on the recorder's clock.
    pub fn last_bare_renewal(&self) -> Option<u64> {
        self.pending.lock().last_bare_renewal
    }

    async fn call_declared(&self, operation: Operation) -> Result<Answer> {
        let name = operation.name();
        let answer = self.call(operation, None).await?;
        ensure!(
            !answer.message.is_refusal(UNSUPPORTED),
            "the driver calls `{name}` unsupported, although it declared the capability for it"
        );
        Ok(answer)
    }
}
