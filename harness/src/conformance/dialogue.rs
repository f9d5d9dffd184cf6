//! One driver process, spoken to request by request.

use std::collections::{BTreeMap, HashMap};
use std::ops::Deref;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use rustix::process::{Pid, Signal, kill_process_group};
use serde_json::{Value, json};
use tokio::io::AsyncWriteExt;
use tokio::process::{Child, ChildStdin};
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::{Instant, timeout, timeout_at};

use crate::supervisor::{open_log, spawn_in_group};
use crate::worker::Program;
use crate::worker::output::{Output, watch_log};
use crate::worker::protocol::{Capability, Init, Introduction, Kind, Message, Operation};

/// Past a request's wait.
pub(super) const PATIENCE: Duration = Duration::from_secs(10);
const INIT_PATIENCE: Duration = Duration::from_secs(20);
/// A second answer comes right after the first.
const ECHO: Duration = Duration::from_millis(50);
const MOST_NOTES: usize = 2000;

pub(super) struct Said {
    message: Message,
    pub(super) line: String,
}

impl Deref for Said {
    type Target = Message;

    fn deref(&self) -> &Message {
        &self.message
    }
}

pub(super) struct Dialogue {
    child: Child,
    group: Pid,
    stdin: Option<ChildStdin>,
    heard: mpsc::Receiver<Result<Said>>,
    _listeners: JoinSet<()>,
    declared: Introduction,
    last_id: u64,
    /// Each with its text.
    open: HashMap<u64, String>,
    answers: BTreeMap<u64, Said>,
    pub(super) notes: Vec<Said>,
}

impl Dialogue {
    pub(super) fn start(program: &Program, log: &Path, declared: Introduction) -> Result<Self> {
        let mut command = program.command();
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(open_log(log)?);
        let (mut child, group) = spawn_in_group(command).context("it does not start")?;
        let mut output = Output::new(child.stdout.take().context("it has no output")?);
        let ((tell, heard), mut listeners) = (mpsc::channel(16), JoinSet::new());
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
                _ = tell.send(message.map(|message| Said { message, line })).await;
            }
        });
        let (stdin, (last_id, open, answers, notes)) = (child.stdin.take(), Default::default());
        Ok(Self {
            child,
            group,
            stdin,
            heard,
            _listeners: listeners,
            declared,
            last_id,
            open,
            answers,
            notes,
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

    pub(super) async fn ask(&mut self, request: Value) -> Result<Said> {
        let id = self.send(request).await;
        self.answer(id, PATIENCE).await
    }

    pub(super) async fn init(&mut self, init: Init) -> Result<Said> {
        let id = self.send(json!(Operation::Init(init))).await;
        self.answer(id, INIT_PATIENCE).await
    }

    pub(super) async fn begin_acquire(&mut self, process: u64, key: &str, wait: Duration) -> u64 {
        let wait_ms = wait.as_millis() as u64;
        self.send(json!({"op": "acquire", "process": process, "key": key, "wait_ms": wait_ms}))
            .await
    }

    pub(super) async fn acquire(
        &mut self,
        process: u64,
        key: &str,
        wait: Duration,
    ) -> Result<Said> {
        let id = self.begin_acquire(process, key, wait).await;
        self.answer(id, wait + PATIENCE).await
    }

    /// An acquire that must be granted.
    pub(super) async fn take(&mut self, process: u64, key: &str) -> Result<Said> {
        let id = self.begin_acquire(process, key, Duration::from_secs(1)).await;
        self.grant(id).await
    }

    pub(super) async fn grant(&mut self, id: u64) -> Result<Said> {
        let answer = self.answer(id, PATIENCE).await?;
        let (line, declares) = (&answer.line, |it| self.declared.declares(it));
        ensure!(answer.kind == Kind::Ok, "the lock was to be had, and it answered {line}");
        let (tokens, deadline) = (declares(Capability::Tokens), declares(Capability::Deadline));
        answer.vet_grant(1, tokens, deadline).with_context(|| format!("it answered {line}"))?;
        for (is_ignored, capability) in [
            (!tokens && !answer.keyed.tokens().is_empty(), "tokens"),
            (!deadline && answer.valid_ms.is_some(), "deadline"),
        ] {
            ensure!(!is_ignored, "part of {line} would be ignored; declare `{capability}`");
        }
        Ok(answer)
    }

    pub(super) async fn release(&mut self, process: u64, key: &str) -> Result<Said> {
        self.ask(json!({"op": "release", "process": process, "key": key})).await
    }

    /// A release that must succeed.
    pub(super) async fn free(&mut self, process: u64, key: &str) -> Result<()> {
        let answer = self.release(process, key).await?;
        ensure!(answer.kind == Kind::Ok, "it answered its holder's release with {}", answer.line);
        Ok(())
    }

    pub(super) async fn answer(&mut self, id: u64, limit: Duration) -> Result<Said> {
        self.listen(limit, |this| this.answers.contains_key(&id)).await?;
        self.idle(ECHO).await?;
        let request = self.open.get(&id).map_or("", String::as_str);
        let silence =
            format!("no answer to `{request}` came within {limit:?}; is its output flushed?");
        self.answers.remove(&id).context(silence)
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
            let Ok(heard) = timeout_at(deadline, self.heard.recv()).await else { break };
            let Some(said) = heard.transpose()? else {
                let status = timeout(PATIENCE / 10, self.child.wait()).await;
                let status = status.map_err(|_| anyhow!("it closed its standard output"))??;
                bail!("it ended ({status})");
            };
            self.file(said)?;
        }
        Ok(())
    }

    fn file(&mut self, said: Said) -> Result<()> {
        let line = &said.line;
        ensure!(
            (1..=self.last_id).contains(&said.id),
            "{line} cites a request that was never sent"
        );
        if said.kind == Kind::Note {
            let has_deadline = self.declared.declares(Capability::Deadline);
            said.vet_note(has_deadline).with_context(|| format!("it printed {line}"))?;
            ensure!(self.notes.len() < MOST_NOTES, "it floods the harness with notes like {line}");
            self.notes.push(said);
        } else {
            ensure!(
                self.open.remove(&said.id).is_some(),
                "{line} is a second answer to one request"
            );
            self.answers.insert(said.id, said);
        }
        Ok(())
    }

    pub(super) async fn hang_up(mut self) -> Result<()> {
        self.stdin = None;
        let ended = timeout(PATIENCE, self.child.wait()).await;
        ended.map_err(|_| anyhow!("it still ran {PATIENCE:?} later"))??;
        Ok(())
    }
}

impl Drop for Dialogue {
    fn drop(&mut self) {
        _ = kill_process_group(self.group, Signal::KILL);
    }
}
