//! Owns a run's tasks and child processes, and reports the first that fails.

use std::panic::AssertUnwindSafe;
use std::path::PathBuf;
use std::process::ExitStatus;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use anyhow::{Context, Error, Result, anyhow};
use futures_util::FutureExt;
use parking_lot::Mutex;
use rustix::process::{self, Pid, Signal};
use tokio::process::{Child, ChildStdin, ChildStdout, Command};
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::log_tail;

const GROUP_POLL: Duration = Duration::from_millis(20);

#[derive(Clone, Default)]
pub struct Supervisor {
    tasks: TaskTracker,
    stopping: CancellationToken,
    failure: Arc<(Mutex<Option<Error>>, Notify)>,
}

/// A child, with its process group.
#[derive(Clone)]
pub struct Process {
    group: Pid,
    to_be_killed: CancellationToken,
    may_exit: CancellationToken,
    gone: CancellationToken,
    status: Arc<OnceLock<ExitStatus>>,
}

pub type Pipes = Option<(ChildStdin, ChildStdout)>;

impl Process {
    pub fn group(&self) -> i32 {
        self.group.as_raw_pid()
    }

    pub fn signal(&self, signal: Signal) {
        if !self.is_gone() {
            _ = process::kill_process_group(self.group, signal);
        }
    }

    pub fn is_stopped(&self) -> bool {
        let stat = procfs::process::Process::new(self.group()).and_then(|process| process.stat());
        stat.is_ok_and(|stat| stat.state == 'T')
    }

    pub fn is_gone(&self) -> bool {
        self.gone.is_cancelled()
    }

    /// Asks it to end, and kills it if it has not within `grace`. Its exit does not fail the run.
    pub async fn terminate(&self, grace: Duration) {
        self.may_exit.cancel();
        self.signal(Signal::TERM);
        self.signal(Signal::CONT);
        _ = timeout(grace, self.gone.cancelled()).await;
        self.kill().await;
    }

    /// Returns once it is gone. It has no status if it was killed on purpose.
    pub async fn exit(&self) -> Option<ExitStatus> {
        self.gone.cancelled().await;
        self.status.get().copied()
    }

    /// Kills it on purpose, so its exit does not fail the run.
    pub async fn kill(&self) {
        self.to_be_killed.cancel();
        self.gone.cancelled().await;
    }
}

impl Supervisor {
    /// One that has failures of its own, but stops with this one. This one waits for it then.
    pub fn child(&self) -> Self {
        let child = Self { stopping: self.stopping.child_token(), ..Self::default() };
        let own = child.clone();
        self.tasks.spawn(async move {
            own.stopping.cancelled().await;
            own.stop().await;
        });
        child
    }

    /// Runs `task` until the run stops. Its error or panic fails the run.
    pub fn spawn(&self, task: impl Future<Output = Result<()>> + Send + 'static) {
        let this = self.clone();
        self.tasks.spawn(async move {
            match this.stopping.run_until_cancelled(AssertUnwindSafe(task).catch_unwind()).await {
                Some(Ok(Err(error))) => this.fail(error),
                Some(Err(_)) => {
                    this.fail(anyhow!("a task of the harness panicked; this is a bug in Lockstorm"))
                }
                Some(Ok(Ok(()))) | None => {}
            }
        });
    }

    /// Runs `task` to its end, even if the caller gives up on it or the run stops.
    pub async fn complete<T: Send + 'static>(
        &self,
        task: impl Future<Output = Result<T>> + Send + 'static,
    ) -> Result<T> {
        self.tasks.spawn(task).await?
    }

    /// Starts a child that lives until the run stops. If it exits before, the run fails with the
    /// end of `log`.
    pub fn start(&self, name: String, command: Command, log: PathBuf) -> Result<(Process, Pipes)> {
        self.start_child(name, command, Some(log))
    }

    /// Starts a child that may exit by itself.
    pub fn start_job(&self, name: String, command: Command) -> Result<Process> {
        Ok(self.start_child(name, command, None)?.0)
    }

    fn start_child(
        &self,
        name: String,
        command: Command,
        log: Option<PathBuf>,
    ) -> Result<(Process, Pipes)> {
        let (mut child, group) =
            spawn_in_group(command).with_context(|| format!("cannot start {name}"))?;
        let process = Process {
            group,
            to_be_killed: self.stopping.child_token(),
            may_exit: CancellationToken::new(),
            gone: CancellationToken::new(),
            status: Arc::default(),
        };
        let pipes = child.stdin.take().zip(child.stdout.take());
        self.tasks.spawn(self.clone().watch(name, child, process.clone(), log));
        Ok((process, pipes))
    }

    async fn watch(self, name: String, mut child: Child, process: Process, log: Option<PathBuf>) {
        if let Some(status) = process.to_be_killed.run_until_cancelled(child.wait()).await {
            let status = status.inspect(|status| _ = process.status.set(*status));
            if let Some(log) = log.filter(|_| !process.may_exit.is_cancelled()) {
                let status =
                    status.map_or_else(|error| error.to_string(), |status| status.to_string());
                self.fail(anyhow!("{name} ended unexpectedly ({status}). {}", log_tail(&log)));
            }
            // A shell ends at SIGTERM, while what it has started may still be finishing its work.
            while process.may_exit.is_cancelled()
                && !process.to_be_killed.is_cancelled()
                && process::test_kill_process_group(process.group).is_ok()
            {
                sleep(GROUP_POLL).await;
            }
        }
        process.signal(Signal::KILL);
        _ = child.wait().await;
        process.gone.cancel();
    }

    fn fail(&self, error: Error) {
        let (first, raised) = &*self.failure;
        first.lock().get_or_insert(error);
        raised.notify_one();
    }

    pub async fn failure(&self) -> Error {
        let (first, raised) = &*self.failure;
        loop {
            if let Some(error) = first.lock().take() {
                return error;
            }
            raised.notified().await;
        }
    }

    /// Returns once every task has ended and every child is gone.
    pub async fn stop(&self) {
        self.stopping.cancel();
        self.tasks.close();
        self.tasks.wait().await;
    }
}

/// A child in a group of its own does not get Ctrl-C, so the harness can stop it in order.
pub fn spawn_in_group(mut command: Command) -> Result<(Child, Pid)> {
    die_with_harness(command.process_group(0));
    let child = command.spawn()?;
    let group = child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?));
    Ok((child, group.context("a child has no id")?))
}

/// Has the kernel kill the child when the harness dies, however it dies. The signal is tied to
/// the spawning thread, so children are never started from a pool thread that may retire.
#[allow(unsafe_code)]
pub fn die_with_harness(command: &mut Command) {
    let harness = process::getpid();
    // SAFETY: between fork and exec, the closure makes two system calls and allocates nothing.
    unsafe {
        command.pre_exec(move || {
            process::set_parent_process_death_signal(Some(Signal::KILL))?;
            match process::getppid() == Some(harness) {
                true => Ok(()),
                false => Err(rustix::io::Errno::SRCH.into()),
            }
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_task_that_panics_fails_the_run() {
        let supervisor = Supervisor::default();
        supervisor.spawn(async { panic!("on purpose") });
        assert!(supervisor.failure().await.to_string().contains("panicked"));
    }
}
