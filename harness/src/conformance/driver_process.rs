//! One driver process, spoken to request by request.

use std::collections::{BTreeMap, HashMap};
use std::ops::Deref;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use lockstorm_protocol::driver::{Capability, Init, Introduction, Message, Operation};
use lockstorm_protocol::{BUSY, EventType, Keyed, NOT_OWNER, Share};
use rustix::process::{Pid, Signal, kill_process_group};
use serde_json::{Value, json};
use tokio::io::AsyncWriteExt;
use tokio::process::{Child, ChildStdin};
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::{Instant, timeout, timeout_at};

use super::findings::lock_bug;
use crate::process::{open_driver_log, spawn_in_group};
use crate::worker::Program;
use crate::worker::output::{Output, watch_log};

/// A request gets this long beyond its wait.
pub(super) const TIMEOUT: Duration = Duration::from_secs(10);
const INIT_TIMEOUT: Duration = Duration::from_secs(20);
/// A second answer comes right after the first.
const SECOND_ANSWER_WINDOW: Duration = Duration::from_millis(50);
const MOST_NOTES: usize = 2000;
/// No check gives this process a lock.
const IDLE_PROCESS: u64 = 99;

pub(super) struct Reply {
    message: Message,
    pub(super) line: String,
}

impl Deref for Reply {
    type Target = Message;

    fn deref(&self) -> &Message {
        &self.message
    }
}

pub(super) struct DriverProcess {
    child: Child,
    group: Pid,
    stdin: Option<ChildStdin>,
    replies: mpsc::Receiver<Result<Reply>>,
    _listeners: JoinSet<()>,
    declared: Introduction,
    last_id: u64,
    /// The text of each request that has no answer yet.
    open: HashMap<u64, String>,
    answers: BTreeMap<u64, Reply>,
    pub(super) notes: Vec<Reply>,
    /// What its next acquire asks for.
    pub(super) share: Share,
}

impl DriverProcess {
    pub(super) fn start(program: &Program, log: &Path, declared: Introduction) -> Result<Self> {
        let mut command = program.command()?;
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(open_driver_log(log)?);
        let (mut child, group) = spawn_in_group(command).context("it does not start")?;
        let mut output = Output::new(child.stdout.take().context("it has no output")?);
        let ((tell, replies), mut listeners) = (mpsc::channel(16), JoinSet::new());
        let (flood, complain) = (watch_log("it".to_owned(), log.to_owned()), tell.downgrade());
        listeners.spawn(async move {
            if let (Err(cause), Some(complain)) = (flood.await, complain.upgrade()) {
                _ = complain.send(Err(cause)).await;
            }
        });
        listeners.spawn(async move {
            while let Some(message) = output.next().await.transpose() {
                let line = output.quote();
                let message = message.with_context(|| format!("it printed {line}"));
                _ = tell.send(message.map(|message| Reply { message, line })).await;
            }
        });
        let (stdin, (last_id, open, answers, notes, share)) =
            (child.stdin.take(), Default::default());
        Ok(Self {
            child,
            group,
            stdin,
            replies,
            _listeners: listeners,
            declared,
            last_id,
            open,
            answers,
            notes,
            share,
        })
    }

    /// Returns the request's id.
    pub(super) async fn send(&mut self, mut request: Value) -> u64 {
        self.last_id += 1;
        request["id"] = self.last_id.into();
        if let Some(stdin) = &mut self.stdin {
            // If it is gone, the end of its output says so.
            _ = stdin.write_all(format!("{request}\n").as_bytes()).await;
        }
        self.open.insert(self.last_id, request.to_string());
        self.last_id
    }

    pub(super) async fn ask(&mut self, request: Value) -> Result<Reply> {
        let id = self.send(request).await;
        self.answer(id, TIMEOUT).await
    }

    pub(super) async fn init(&mut self, init: Init) -> Result<Reply> {
        let id = self.send(json!(Operation::Init(init))).await;
        self.answer(id, INIT_TIMEOUT).await
    }

    pub(super) async fn begin_acquire(&mut self, process: u64, key: &str, wait: Duration) -> u64 {
        let (keyed, wait_ms) = (Keyed::new(&[key.to_owned()], &[]), self.declared.wait_ms(wait));
        self.send(json!(Operation::Acquire { process, keyed, wait_ms, share: self.share })).await
    }

    pub(super) async fn acquire(
        &mut self,
        process: u64,
        key: &str,
        wait: Duration,
    ) -> Result<Reply> {
        let id = self.begin_acquire(process, key, wait).await;
        self.answer_of_the_lock(id, wait + TIMEOUT).await
    }

    /// An acquire that must be granted.
    pub(super) async fn take(&mut self, process: u64, key: &str) -> Result<Reply> {
        let id = self.begin_acquire(process, key, Duration::from_secs(1)).await;
        let answer = self.answer_of_the_lock(id, TIMEOUT).await?;
        if answer.is_refusal(BUSY) {
            return Err(lock_bug(format!("the lock was free, yet refused with {}", answer.line)));
        }
        self.validated(answer)
    }

    pub(super) async fn grant(&mut self, id: u64) -> Result<Reply> {
        let answer = self.answer_of_the_lock(id, TIMEOUT).await?;
        self.validated(answer)
    }

    fn validated(&self, answer: Reply) -> Result<Reply> {
        let (line, declares) = (&answer.line, |it| self.declared.declares(it));
        ensure!(answer.kind == EventType::Ok, "the lock was to be had, and it answered {line}");
        let (tokens, deadline) = (declares(Capability::Tokens), declares(Capability::Deadline));
        answer
            .validate_grant(1, tokens, deadline)
            .map_err(anyhow::Error::msg)
            .with_context(|| format!("it answered {line}"))?;
        for (is_ignored, capability) in [
            (!tokens && !answer.keyed.tokens().is_empty(), "tokens"),
            (!deadline && answer.valid_ms.is_some(), "deadline"),
        ] {
            ensure!(!is_ignored, "part of {line} would be ignored; declare `{capability}`");
        }
        Ok(answer)
    }

    pub(super) async fn release(&mut self, process: u64, key: &str) -> Result<Reply> {
        let id = self.send(json!({"op": "release", "process": process, "key": key})).await;
        self.answer_of_the_lock(id, TIMEOUT).await
    }

    /// A release that must succeed.
    pub(super) async fn free(&mut self, process: u64, key: &str) -> Result<()> {
        let answer = self.release(process, key).await?;
        if answer.is_refusal(NOT_OWNER) {
            let line = &answer.line;
            return Err(lock_bug(format!("the lock refused its holder's release with {line}")));
        }
        ensure!(
            answer.kind == EventType::Ok,
            "it answered its holder's release with {}",
            answer.line
        );
        Ok(())
    }

    pub(super) async fn answer(&mut self, id: u64, limit: Duration) -> Result<Reply> {
        self.listen(limit, |this| this.answers.contains_key(&id)).await?;
        self.idle(SECOND_ANSWER_WINDOW).await?;
        let request = self.open.get(&id).map_or("", String::as_str);
        let silence =
            format!("no answer to `{request}` came within {limit:?}; is its output flushed?");
        self.answers.remove(&id).context(silence)
    }

    /// If the driver still answers other requests, it is the lock that hangs.
    async fn answer_of_the_lock(&mut self, id: u64, limit: Duration) -> Result<Reply> {
        self.listen(limit, |this| this.answers.contains_key(&id)).await?;
        let Some(request) = self.open.get(&id).cloned() else {
            return self.answer(id, limit).await;
        };
        let silence = format!("no answer to `{request}` came within {limit:?}");
        let other = self.send(json!({"op": "retire", "process": IDLE_PROCESS})).await;
        self.listen(TIMEOUT / 5, |this| this.answers.contains_key(&other)).await?;
        ensure!(
            self.answers.contains_key(&other),
            "{silence}; is its output flushed? If it blocks, declare `one-client-at-a-time`"
        );
        Err(lock_bug(format!("the lock hangs: {silence}, though the driver answers others")))
    }

    /// The answer to this request, if it has come and has not been taken.
    pub(super) fn early_answer(&self, id: u64) -> Option<&Reply> {
        self.answers.get(&id)
    }

    pub(super) async fn idle(&mut self, time: Duration) -> Result<()> {
        self.listen(time, |_| false).await
    }

    pub(super) async fn listen(
        &mut self,
        limit: Duration,
        done: impl Fn(&Self) -> bool,
    ) -> Result<()> {
        let deadline = Instant::now() + limit;
        while !done(self) {
            let Ok(replies) = timeout_at(deadline, self.replies.recv()).await else { break };
            let Some(reply) = replies.transpose()? else {
                let status = timeout(TIMEOUT / 10, self.child.wait()).await;
                let status = status.map_err(|_| anyhow!("it closed its standard output"))??;
                bail!("it ended ({status})");
            };
            self.receive(reply)?;
        }
        Ok(())
    }

    fn receive(&mut self, reply: Reply) -> Result<()> {
        let line = &reply.line;
        ensure!(
            (1..=self.last_id).contains(&reply.id),
            "{line} cites a request that was never sent"
        );
        if reply.kind == EventType::Note {
            let has_deadline = self.declared.declares(Capability::Deadline);
            reply
                .validate_note(has_deadline)
                .map_err(anyhow::Error::msg)
                .with_context(|| format!("it printed {line}"))?;
            ensure!(self.notes.len() < MOST_NOTES, "it floods the harness with notes like {line}");
            self.notes.push(reply);
        } else {
            ensure!(
                self.open.remove(&reply.id).is_some(),
                "{line} is a second answer to one request"
            );
            self.answers.insert(reply.id, reply);
        }
        Ok(())
    }

    pub(super) async fn close_input(mut self) -> Result<()> {
        self.stdin = None;
        let ended = timeout(TIMEOUT, self.child.wait()).await;
        ended.map_err(|_| anyhow!("it still ran {TIMEOUT:?} later"))??;
        Ok(())
    }
}

impl Drop for DriverProcess {
    fn drop(&mut self) {
        _ = kill_process_group(self.group, Signal::KILL);
    }
}
