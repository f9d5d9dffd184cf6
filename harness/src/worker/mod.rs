//! The harness's side of a worker: a child process that hosts some clients of one lock library.

mod ledger;
pub mod protocol;

use std::fs::File;
use std::path::PathBuf;
use std::pin::pin;
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use futures_util::StreamExt;
use parking_lot::Mutex;
use tokio::io::AsyncWriteExt;
use tokio::process::{ChildStdin, ChildStdout, Command};
use tokio::sync::mpsc;
use tokio_util::codec::{FramedRead, LinesCodec};

pub use ledger::Answer;

use crate::network::Network;
use crate::store::{Keyed, Note, Recorder, RunFolder};
use crate::supervisor::{Supervisor, log_tail};
use ledger::{Invocation, Ledger};
use protocol::{Init, Kind, Operation, Request};

/// How long past its wait a request may go unanswered before the worker counts as hung.
const HANG_LIMIT: Duration = Duration::from_secs(60);

pub fn name(index: usize) -> String {
    format!("w{}", index + 1)
}

pub struct Worker {
    name: String,
    log: PathBuf,
    ledger: Mutex<Ledger>,
    requests: mpsc::UnboundedSender<Request>,
}

impl Worker {
    pub fn start(
        index: usize,
        folder: &RunFolder,
        network: &Network,
        supervisor: &Supervisor,
    ) -> Result<Arc<Self>> {
        let name = name(index);
        let log = folder.log(&name);
        // This path still leads to the running binary if a rebuild replaces the file.
        let mut command = Command::new("/proc/self/exe");
        command.arg0("lockstorm").arg("worker").stdin(Stdio::piped()).stdout(Stdio::piped());
        command.stderr(
            File::create(&log).with_context(|| format!("cannot create {}", log.display()))?,
        );
        let process = supervisor.start(format!("worker {name}"), command, log.clone())?;
        network.add_worker(index, process.pid);

        let (requests, queue) = mpsc::unbounded_channel();
        let worker = Arc::new(Self { name, log, ledger: Mutex::default(), requests });
        let (stdin, stdout) = process.stdin.zip(process.stdout).context("a worker has no pipes")?;
        supervisor.spawn(write_requests(queue, stdin));
        supervisor.spawn(Arc::clone(&worker).read_messages(stdout));
        Ok(worker)
    }

    /// Returns the driver's capabilities.
    pub async fn init(&self, init: Init) -> Result<Vec<String>> {
        let Answer { message, .. } = self.call(Operation::Init(init), None).await?;
        let cause = message.error.unwrap_or_default();
        ensure!(message.kind == Kind::Ok, "worker {} refused to start: {cause}", self.name);
        Ok(message.capabilities)
    }

    pub fn record_to(&self, recorder: Arc<Recorder>) {
        self.ledger.lock().recorder = Some(recorder);
    }

    /// The id of an outermost acquire's answer names the hold from then on.
    /// If `cancel` resolves first, the worker is asked to give up; it may still grant.
    pub async fn acquire(
        &self,
        process: u64,
        keys: &[String],
        wait: Duration,
        outermost: bool,
        cancel: impl Future<Output = ()>,
    ) -> Result<Answer> {
        let wait_ms = wait.as_millis() as u64;
        let wait = Some(wait_ms * 1_000_000);
        let invocation =
            Invocation { process, f: "acquire", keys: keys.to_vec(), wait, begins_hold: outermost };
        let operation = Operation::Acquire { process, keyed: Keyed::new(keys, &[]), wait_ms };
        let (target, answer) = self.send(operation, Some(invocation));
        let mut answer = pin!(answer);
        tokio::select! {
            answer = &mut answer => return answer,
            () = cancel => {}
        }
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
        if let Some(hold) = ending {
            self.ledger.lock().forget(hold);
        }
        let invocation = Invocation {
            process,
            f: "release",
            keys: keys.to_vec(),
            wait: None,
            begins_hold: false,
        };
        self.call(Operation::Release { process, keyed: Keyed::new(keys, &[]) }, Some(invocation))
            .await
    }

    pub async fn retire(&self, process: u64, hold: Option<u64>) -> Result<()> {
        if let Some(hold) = hold {
            self.ledger.lock().give_up(hold);
        }
        self.call(Operation::Retire { process }, None).await.map(drop)
    }

    async fn call(&self, operation: Operation, invocation: Option<Invocation>) -> Result<Answer> {
        self.send(operation, invocation).1.await
    }

    /// Returns the request's id, and its answer to come.
    fn send(
        &self,
        operation: Operation,
        invocation: Option<Invocation>,
    ) -> (u64, impl Future<Output = Result<Answer>>) {
        let wait = invocation.as_ref().and_then(|invocation| invocation.wait);
        let limit = HANG_LIMIT + Duration::from_nanos(wait.unwrap_or(0));
        let (id, answer) = self.ledger.lock().open(invocation);
        // If the worker is gone, the supervisor says so, with its exit status.
        _ = self.requests.send(Request { id, operation });
        let answer = async move {
            match tokio::time::timeout(limit, answer).await {
                Ok(Ok(answer)) => Ok(answer),
                _ => bail!(
                    "worker {} did not answer request {id} within {limit:?}. {}",
                    self.name,
                    log_tail(&self.log)
                ),
            }
        };
        (id, answer)
    }

    async fn read_messages(self: Arc<Self>, stdout: ChildStdout) -> Result<()> {
        let mut lines =
            FramedRead::new(stdout, LinesCodec::new_with_max_length(protocol::LONGEST_LINE));
        while let Some(line) = lines.next().await {
            let line = line.with_context(|| format!("cannot read from worker {}", self.name))?;
            let message = serde_json::from_str(&line).map_err(anyhow::Error::from);
            message.and_then(|message| self.ledger.lock().receive(message)).map_err(|error| {
                anyhow!(
                    "worker {} broke the protocol with {line:.200?}: {error}. {}",
                    self.name,
                    log_tail(&self.log)
                )
            })?;
        }
        if let Some(recorder) = &self.ledger.lock().recorder {
            recorder.note(&Note::WorkerExit(&self.name));
        }
        Ok(())
    }
}

async fn write_requests(
    mut queue: mpsc::UnboundedReceiver<Request>,
    mut stdin: ChildStdin,
) -> Result<()> {
    let (mut batch, mut bytes) = (Vec::new(), Vec::new());
    while queue.recv_many(&mut batch, 256).await > 0 {
        bytes.clear();
        for request in batch.drain(..) {
            serde_json::to_writer(&mut bytes, &request)?;
            bytes.push(b'\n');
        }
        if stdin.write_all(&bytes).await.is_err() {
            break;
        }
    }
    Ok(())
}
