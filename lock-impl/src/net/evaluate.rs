//! Runs scripts on one connection: by their source the first time, and by their hash after that.

use std::borrow::Borrow;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use redis::{Cmd, Pipeline, Value};

use super::call::{Call, Reply, Route};
use super::session::Session;
use crate::error::{Error, ErrorKind, Result, RetryAction};

impl Session {
    pub(super) async fn evaluate(self: &Arc<Self>, call: &Call, route: Route) -> Result<Reply> {
        self.check_role(route)?;
        if route.preamble().is_some() {
            let reply = Box::pin(self.send_scripts(&[call], route)).await.swap_remove(0);
            return self.parse(reply?);
        }
        // A caller on another runtime could wait for ever for a task that the client's does not run.
        if call.may_be_batched()
            && route == Route::Direct
            && !self.is_idle()
            && self.endpoint.tasks.is_current_runtime()
            && let Some(reply) = self.evaluate_in_batch(call).await
        {
            return reply;
        }
        // Boxed, it leaves a batched call's future small enough for the allocator's fast path.
        Box::pin(self.evaluate_alone(call, route)).await
    }

    async fn evaluate_alone(&self, call: &Call, route: Route) -> Result<Reply> {
        let mut command = self.script_command(call, route);
        let mut reply = self.command(&command, Duration::ZERO).await;
        if lacks_source(&reply) {
            command = call.command(true, route);
            reply = self.command(&command, Duration::ZERO).await;
        }
        self.parse(reply?)
    }

    /// Runs scripts in one round trip, and returns one result for each.
    pub(super) async fn evaluate_all(&self, calls: &[Call], route: Route) -> Vec<Result<Reply>> {
        if let Err(error) = self.check_role(route) {
            return vec![Err(error); calls.len()];
        }
        let replies = self.send_scripts(calls, route).await;
        replies.into_iter().map(|reply| self.parse(reply?)).collect()
    }

    pub(super) fn parse(&self, value: Value) -> Result<Reply> {
        Reply::parse(&self.endpoint.address, value)
    }

    fn check_role(&self, route: Route) -> Result<()> {
        if !self.is_replica || route.is_for_replica() {
            return Ok(());
        }
        // The next connection asks for the role again.
        self.closed.cancel();
        let message = format!("{} is a replica", self.endpoint.address);
        Err(Error::new(ErrorKind::Unreachable, message).with_retry_action(RetryAction::Reconnect))
    }

    fn script_command(&self, call: &Call, route: Route) -> Cmd {
        let bit = call.script.bit;
        let is_new = |sent: u64| sent & bit == 0;
        let first_use = is_new(self.scripts_sent.load(Ordering::Relaxed))
            && is_new(self.scripts_sent.fetch_or(bit, Ordering::Relaxed));
        call.command(first_use, route)
    }

    pub(super) async fn send_scripts(
        &self,
        calls: &[impl Borrow<Call>],
        route: Route,
    ) -> Vec<Result<Value>> {
        let commands = calls.iter().map(|call| self.script_command(call.borrow(), route));
        let mut replies = self.send_commands(commands.collect(), route).await;
        // Only these are sent again: a release that has run would find its lock gone.
        let unknown = Vec::from_iter((0..calls.len()).filter(|&at| lacks_source(&replies[at])));
        if !unknown.is_empty() {
            let commands = unknown.iter().map(|&at| calls[at].borrow().command(true, route));
            let again = self.send_commands(commands.collect(), route).await;
            unknown.into_iter().zip(again).for_each(|(at, reply)| replies[at] = reply);
        }
        replies
    }

    async fn send_commands(&self, commands: Vec<Cmd>, route: Route) -> Vec<Result<Value>> {
        let (count, preamble) = (commands.len(), usize::from(route.preamble().is_some()));
        let mut pipeline = Pipeline::with_capacity(count);
        for command in commands {
            if let Some(preamble) = route.preamble() {
                pipeline.cmd(preamble);
            }
            pipeline.add_command(command);
        }
        match self.exchange(&pipeline, Duration::ZERO).await {
            Ok(values) => values.into_iter().skip(preamble).step_by(preamble + 1).collect(),
            Err(error) => vec![Err(error); count],
        }
    }
}

fn lacks_source(reply: &Result<Value>) -> bool {
    reply.as_ref().is_err_and(|error| error.retry_action == RetryAction::SendSource)
}
