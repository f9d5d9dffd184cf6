//! The harness's side of a worker: a child process that hosts some clients of one lock library.

mod calls;
mod handles;
mod install;
mod limits;
pub mod output;
mod pending_ops;
mod prerequisites;
mod probes;
mod program;
mod session;

use std::fmt;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use anyhow::{Result, anyhow};
pub use calls::Ask;
pub use limits::{Limits, progress_limit};
use lockstorm_protocol::driver::{Init, Introduction};
pub use prerequisites::readiness;
pub use program::Program;
pub use session::{SPARE_PROCESS, Session};
use tokio::sync::watch;

use crate::net::Network;
use crate::process::{Clock, Supervisor};
use crate::relay;
use crate::setup::worker_name;
use crate::store::{Recorder, RunFolder};

/// A driver's answer to an `init` for a lock or topology that it lacks.
#[derive(Debug)]
pub struct Unsupported;

impl fmt::Display for Unsupported {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("the driver does not support this lock on this topology")
    }
}

/// One of a run's workers. It survives restarts of its process.
pub struct Worker {
    launcher: Launcher,
    session: watch::Sender<Arc<Session>>,
    pub introduction: Introduction,
    recording: OnceLock<(Arc<Recorder>, Limits)>,
}

pub struct Launcher {
    index: usize,
    program: Program,
    init: Init,
    log: PathBuf,
    clock: Option<Clock>,
    network: Arc<Network>,
    supervisor: Supervisor,
}

impl Launcher {
    pub fn new(
        index: usize,
        program: &Program,
        init: Init,
        folder: &RunFolder,
        network: &Arc<Network>,
        supervisor: &Supervisor,
    ) -> Self {
        let (network, supervisor) = (Arc::clone(network), supervisor.clone());
        Self {
            index,
            program: program.clone(),
            init,
            log: folder.log(&worker_name(index)),
            clock: None,
            network,
            supervisor,
        }
    }

    pub async fn start(self, clock: Option<Clock>) -> Result<Arc<Worker>> {
        let launcher = Self { clock, ..self };
        let (session, introduction) = launcher.launch().await?;
        Ok(Arc::new(Worker {
            launcher,
            session: watch::Sender::new(session),
            introduction,
            recording: OnceLock::new(),
        }))
    }

    /// Only a driver's answer to `init` shows that it needs the relay, so it may start twice.
    async fn launch(&self) -> Result<(Arc<Session>, Introduction)> {
        let was_relayed = self.program.is_relayed();
        let (session, introduction) = self.launch_once().await?;
        self.program.adapt_to(&introduction);
        if was_relayed || !relay::is_needed_for(&introduction) {
            return Ok((session, introduction));
        }
        session.kill().await;
        self.launch_once().await
    }

    async fn launch_once(&self) -> Result<(Arc<Session>, Introduction)> {
        let mut command = self.program.command()?;
        command.envs(self.clock.iter().flat_map(Clock::variables));
        let session =
            Session::start(worker_name(self.index), command, self.log.clone(), &self.supervisor)?;
        self.network.add_worker(self.index, session.process.group());
        let introduction = session.init(self.init.clone()).await?;
        Ok((session, introduction))
    }
}

impl Worker {
    pub fn session(&self) -> Arc<Session> {
        Arc::clone(&self.session.borrow())
    }

    /// Waits, if need be, for the process that replaces a killed one.
    pub async fn restarted(&self) -> Arc<Session> {
        _ = self.session.subscribe().wait_for(|session| !session.is_killed()).await;
        self.session()
    }

    pub fn record_to(&self, recorder: &Arc<Recorder>, limits: Limits) {
        _ = self.recording.set((Arc::clone(recorder), limits));
        self.record(&self.session());
    }

    fn record(&self, session: &Session) {
        if let Some((recorder, limits)) = self.recording.get() {
            session.record_to(Arc::clone(recorder), *limits);
        }
    }

    pub async fn restart(&self) -> Result<()> {
        // The run is under way, so `unsupported` is now an error like any other.
        let (session, _) = self.launcher.launch().await.map_err(|error| anyhow!("{error:#}"))?;
        self.record(&session);
        self.session.send_replace(session);
        Ok(())
    }

    pub fn clock(&self) -> Option<&Clock> {
        self.launcher.clock.as_ref()
    }
}
