//! One process of a worker, from its start until it is killed.

use std::collections::HashMap;
use std::path::PathBuf;
use std::process::Stdio;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use lockstorm_protocol::EventType;
use lockstorm_protocol::driver::{Init, Introduction, Message, Operation, Request, UNSUPPORTED};
use lockstorm_protocol::history::{Event, Note};
use parking_lot::Mutex;
use rustix::process::Signal;
use tokio::io::AsyncWriteExt;
use tokio::process::{ChildStdin, Command};
use tokio::sync::{mpsc, oneshot, watch};
use tokio::time::sleep;

use super::Unsupported;
use super::limits::Limits;
use super::output::{Output, watch_log};
use super::pending_ops::{Answer, Invocation, PendingOps};
use crate::poll::within;
use crate::process::{Process, Supervisor, log_tail, open_driver_log};
use crate::store::Recorder;

/// If a worker's output ended because it exited, the supervisor reports its status within this time.
const EXIT_LIMIT: Duration = Duration::from_secs(1);
/// No client of a workload gets a number near this, and it fits an integer in any language.
pub const SPARE_PROCESS: u64 = i32::MAX as u64;
/// A driver that works answers a request that needs no server within this time.
const PING_LIMIT: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Eq, PartialEq)]
enum State {
    Running,
    Paused,
    Killed,
}

pub struct Session {
    name: String,
    log: PathBuf,
    pub(super) process: Process,
    state: watch::Sender<State>,
    pub(super) pending: Mutex<PendingOps>,
    /// A process's second handle has a number of its own in the history. This leads from that
    /// number to the one that the driver knows.
    pub(super) second_handles: Mutex<HashMap<u64, u64>>,
    requests: mpsc::UnboundedSender<Request>,
    last_spare_process: AtomicU64,
    declared: OnceLock<Introduction>,
}

impl Session {
    pub(super) fn start(
        name: String,
        mut command: Command,
        log: PathBuf,
        supervisor: &Supervisor,
    ) -> Result<Arc<Self>> {
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(open_driver_log(&log)?);
        let (process, pipes) = supervisor.start(format!("worker {name}"), command, log.clone())?;
        let (stdin, stdout) = pipes.context("a worker has no pipes")?;
        let (requests, queue) = mpsc::unbounded_channel();
        let state = watch::Sender::new(State::Running);
        supervisor.spawn(watch_log(format!("worker {name}"), log.clone()));
        let (pending, last_spare_process) = (Mutex::default(), SPARE_PROCESS.into());
        let second_handles = Mutex::default();
        let session = Arc::new(Self {
            name,
            log,
            process,
            state,
            pending,
            second_handles,
            requests,
            last_spare_process,
            declared: OnceLock::new(),
        });
        supervisor.spawn(write_requests(queue, stdin));
        supervisor.spawn(Arc::clone(&session).read_messages(Output::new(stdout)));
        Ok(session)
    }

    pub(super) async fn init(&self, init: Init) -> Result<Introduction> {
        let Answer { message, .. } = self.call(Operation::Init(init), None).await?;
        ensure!(!message.is_refusal(UNSUPPORTED), Unsupported);
        let (name, cause) = (&self.name, message.error.unwrap_or_default());
        let tail = || log_tail(&self.log);
        ensure!(
            message.kind == EventType::Ok,
            "worker {name} refused to start: {cause:.500?}. {}",
            tail()
        );
        Ok(self.declared.get_or_init(|| message.introduction).clone())
    }

    pub(super) fn wait_ms(&self, wait: Duration) -> u64 {
        self.declared.get().map_or(wait.as_millis() as u64, |declared| declared.wait_ms(wait))
    }

    pub fn record_to(&self, recorder: Arc<Recorder>, limits: Limits) {
        let mut pending = self.pending.lock();
        pending.last_bare_renewal = None;
        (pending.recorder, pending.limits) = (Some(recorder), limits);
    }

    pub fn holds(&self) -> usize {
        self.pending.lock().holds()
    }

    pub fn has_hung(&self) -> bool {
        self.pending.lock().has_hung
    }

    /// From when the history cannot be trusted if this worker has failed, on the recorder's clock.
    pub fn trusted_until(&self) -> Option<u64> {
        self.pending.lock().trusted_until()
    }

    pub fn process_group(&self) -> i32 {
        self.process.group()
    }

    pub fn waiters(&self, key: Option<&str>) -> usize {
        self.pending.lock().waiters(key).len()
    }

    /// Its clients stop with it: they invoke and note nothing until it resumes.
    pub fn pause(&self) {
        self.state.send_replace(State::Paused);
        self.process.signal(Signal::STOP);
    }

    pub fn resume(&self) {
        self.process.signal(Signal::CONT);
        self.state.send_replace(State::Running);
    }

    pub fn is_stopped(&self) -> bool {
        self.process.is_stopped()
    }

    /// From now on, every request has an unknown outcome.
    pub async fn kill(&self) {
        self.state.send_replace(State::Killed);
        self.pending.lock().close();
        self.process.kill().await;
    }

    pub fn is_gone(&self) -> bool {
        self.process.is_gone()
    }

    pub fn is_killed(&self) -> bool {
        *self.state.borrow() == State::Killed
    }

    pub async fn killed(&self) {
        _ = self.state.subscribe().wait_for(|state| *state == State::Killed).await;
    }

    pub(super) async fn resumed(&self) {
        if *self.state.borrow() == State::Paused {
            _ = self.state.subscribe().wait_for(|state| *state != State::Paused).await;
        }
    }

    /// Asks the worker to give up its acquires of `key`, or of any.
    pub fn cancel_acquires(&self, key: Option<&str>) {
        let mut pending = self.pending.lock();
        for target in pending.waiters(key) {
            pending.mark_cancelled(target);
            _ = self.requests.send(Request {
                id: pending.open(None).0,
                operation: Operation::Cancel { target },
            });
        }
    }

    /// How many acquires have ended early on that request.
    pub fn cancellations(&self) -> usize {
        self.pending.lock().cancellations
    }

    /// Records something that the application behind a client does.
    pub async fn note(&self, event: Event<'_>) {
        self.resumed().await;
        self.pending.lock().record(event);
    }

    /// Returns a process number that no client has had.
    pub(super) fn spare_process(&self) -> u64 {
        self.last_spare_process.fetch_sub(1, Ordering::Relaxed) - 1
    }

    pub(super) async fn call(
        &self,
        operation: Operation,
        invocation: Option<Invocation>,
    ) -> Result<Answer> {
        self.send(operation, invocation).1.await
    }

    /// Returns the request's id, and its answer to come.
    pub(super) fn send(
        &self,
        operation: Operation,
        invocation: Option<Invocation>,
    ) -> (u64, impl Future<Output = Result<Answer>>) {
        let wait = invocation.as_ref().and_then(|invocation| invocation.wait);
        let is_on_a_lock = invocation.as_ref().is_some_and(|it| it.value.is_none());
        let op = operation.name();
        let mut state = self.state.subscribe();
        let ((id, mut answer), grace) = {
            let mut pending = self.pending.lock();
            (pending.open(invocation), pending.limits.timeout)
        };
        let limit = grace + Duration::from_nanos(wait.unwrap_or(0));
        // If the worker is gone, the supervisor says so, with its exit status.
        _ = self.requests.send(Request { id, operation });
        let answer = async move {
            loop {
                if let Some(answered) = within(limit, &mut answer).await {
                    // Its answer broke the protocol, and the reader says how.
                    let Ok(answer) = answered else { return std::future::pending().await };
                    return Ok(answer);
                }
                // A pause starts the count anew.
                let was_paused = {
                    let state = state.borrow_and_update();
                    state.has_changed() || *state == State::Paused
                };
                if was_paused {
                    continue;
                }
                let (name, tail) = (&self.name, || log_tail(&self.log));
                ensure!(
                    is_on_a_lock && self.still_answers().await,
                    "worker {name} did not answer request {id} ({op}) within {limit:.0?}. {}",
                    tail()
                );
                self.pending.lock().abandon(id, name);
            }
        };
        (id, answer)
    }

    /// Tells a lock that hangs from a driver that has stopped working.
    async fn still_answers(&self) -> bool {
        let ping = self.ask(Operation::Retire { process: SPARE_PROCESS });
        within(PING_LIMIT, ping).await.is_some() || *self.state.borrow() == State::Paused
    }

    /// Sends a request that is not recorded and has no time limit.
    pub(super) async fn ask(&self, operation: Operation) -> Message {
        let Ok(answer) = self.post(operation).await else { return std::future::pending().await };
        answer.message
    }

    /// Like `ask`, but the caller need not wait for the answer.
    pub(super) fn post(&self, operation: Operation) -> oneshot::Receiver<Answer> {
        let (id, answer) = self.pending.lock().open(None);
        _ = self.requests.send(Request { id, operation });
        answer
    }

    async fn read_messages(self: Arc<Self>, mut output: Output) -> Result<()> {
        let (name, tail) = (&self.name, || log_tail(&self.log));
        while let Some(message) = output.next().await.transpose() {
            // A kill can cut a line short.
            if self.is_killed() {
                break;
            }
            message.and_then(|message| self.pending.lock().receive(message)).map_err(|error| {
                anyhow!(
                    "worker {name} broke the protocol with {}: {error}. {}",
                    output.quote(),
                    tail()
                )
            })?;
        }
        if let Some(recorder) = &self.pending.lock().recorder {
            recorder.note(&Note::WorkerExit { worker: name.clone() });
        }
        if !self.is_killed() {
            sleep(EXIT_LIMIT).await;
            bail!("worker {name} closed its standard output. {}", tail());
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
