//! The calls that a workload's clients make, as requests to the driver and events in the history.

use std::pin::pin;
use std::time::Duration;

use anyhow::Result;
use lockstorm_protocol::driver::{Call, Message, Operation};
use lockstorm_protocol::{Keyed, Share};

use super::Session;
use super::limits::Limits;
use super::pending_ops::{Answer, Invocation};

/// What one acquire asks for.
#[derive(Clone, Copy, Default)]
pub struct Ask {
    pub wait: Duration,
    pub share: Share,
    pub is_reentry: bool,
    /// When it was due on the recorder's clock, if the run has a rate.
    pub due: Option<u64>,
}

impl Session {
    /// The id of an outermost acquire's answer names the hold from then on.
    /// If `cancel` resolves first, the worker is asked to give up; it may still grant.
    pub async fn acquire(
        &self,
        process: u64,
        keys: &[String],
        Ask { wait, share, is_reentry, due }: Ask,
        cancel: impl Future<Output = ()>,
    ) -> Result<Answer> {
        self.resumed().await;
        let Limits { can_cancel, longest_wait, .. } = self.pending.lock().limits;
        let wait_ms = self.wait_ms(wait.min(longest_wait));
        let wait = Some(wait_ms * 1_000_000);
        let invocation = Invocation {
            process,
            f: "acquire".into(),
            keys: keys.to_vec(),
            wait,
            due,
            begins_hold: !is_reentry,
            share,
            ..Invocation::default()
        };
        let (process, keyed) = (self.as_the_driver_knows(process), Keyed::new(keys, &[]));
        let operation = Operation::Acquire { process, keyed, wait_ms, share };
        let (target, answer) = self.send(operation, Some(invocation));
        let mut answer = pin!(answer);
        tokio::select! {
            answer = &mut answer => return answer,
            () = cancel, if can_cancel => {}
        }
        self.pending.lock().note_cancel(target);
        self.call(Operation::Cancel { target }, None).await?;
        answer.await
    }

    /// `ending` names the hold if this release brings its depth to zero.
    pub async fn release(
        &self,
        process: u64,
        keys: &[String],
        ending: Option<u64>,
    ) -> Result<Answer> {
        self.resumed().await;
        let invocation = Invocation {
            process,
            f: "release".into(),
            ends_hold: ending,
            keys: keys.to_vec(),
            ..Invocation::default()
        };
        let (process, keyed) = (self.as_the_driver_knows(process), Keyed::new(keys, &[]));
        self.call(Operation::Release { process, keyed }, Some(invocation)).await
    }

    pub async fn downgrade(&self, process: u64, key: &str) -> Result<Answer> {
        self.resumed().await;
        let invocation = Invocation {
            process,
            f: "downgrade".into(),
            keys: vec![key.to_owned()],
            ..Invocation::default()
        };
        self.call(Operation::Downgrade { process, key: key.to_owned() }, Some(invocation)).await
    }

    /// A call without a `process` is not recorded.
    pub async fn call_object(
        &self,
        process: Option<u64>,
        call: Call,
        due: Option<u64>,
    ) -> Result<Message> {
        self.resumed().await;
        let invocation = process.map(|process| Invocation {
            process,
            f: call.f.clone(),
            keys: vec![call.key.clone()],
            wait: (call.wait_ms > 0).then_some(call.wait_ms * 1_000_000),
            due,
            value: Some(call.value.clone()),
            ..Invocation::default()
        });
        Ok(self.call(Operation::Call(call), invocation).await?.message)
    }

    pub async fn retire(&self, process: u64, hold: Option<u64>) -> Result<()> {
        hold.into_iter().for_each(|hold| self.give_up(hold));
        let process = self.as_the_driver_knows(process);
        self.call(Operation::Retire { process }, None).await.map(drop)
    }

    /// Ends a hold in the history, before the harness does anything that might free its key.
    pub fn give_up(&self, hold: u64) {
        self.pending.lock().give_up(hold);
    }

    fn as_the_driver_knows(&self, process: u64) -> u64 {
        self.second_handles.lock().get(&process).copied().unwrap_or(process)
    }
}
