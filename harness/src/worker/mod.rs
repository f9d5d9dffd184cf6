//! The harness's side of a worker: a child process that hosts some clients of one lock library.

mod ledger;
pub mod output;
mod program;
pub mod protocol;
mod python;
mod ready;
mod session;
mod terms;

use std::fmt;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use anyhow::{Result, anyhow};
use tokio::sync::watch;

pub use program::Program;
pub use ready::{RSLOCK_VERSION, Ready};
pub use session::{Ask, Session};

use crate::clock::Clock;
use crate::network::Network;
use crate::scenario::Scenario;
use crate::store::{Recorder, RunFolder};
use crate::supervisor::Supervisor;
use protocol::{Init, Introduction};
use terms::Terms;

/// A driver's answer to an `init` for a lock or topology that it lacks.
#[derive(Debug)]
pub struct Unsupported;

impl fmt::Display for Unsupported {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("the driver does not support this lock on this topology")
    }
}

pub fn name(index: usize) -> String {
    format!("w{}", index + 1)
}

/// Outlives the processes that serve as it.
pub struct Worker {
    launcher: Launcher,
    session: watch::Sender<Arc<Session>>,
    pub introduction: Introduction,
    recording: OnceLock<(Arc<Recorder>, Terms)>,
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
            log: folder.log(&name(index)),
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

    async fn launch(&self) -> Result<(Arc<Session>, Introduction)> {
        let mut command = self.program.command();
        command.envs(self.clock.iter().flat_map(Clock::variables));
        let session =
            Session::start(name(self.index), command, self.log.clone(), &self.supervisor)?;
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
    pub async fn revived(&self) -> Arc<Session> {
        _ = self.session.subscribe().wait_for(|session| !session.is_killed()).await;
        self.session()
    }

    pub fn record_to(&self, recorder: &Arc<Recorder>, scenario: &Scenario) {
        _ = self.recording.set((Arc::clone(recorder), Terms::new(scenario, &self.introduction)));
        self.record(&self.session());
    }

    fn record(&self, session: &Session) {
        if let Some((recorder, terms)) = self.recording.get() {
            session.record_to(Arc::clone(recorder), *terms);
        }
    }

    pub async fn restart(&self) -> Result<()> {
        // Too late for `unsupported` to be an answer.
        let (session, _) = self.launcher.launch().await.map_err(|error| anyhow!("{error:#}"))?;
        self.record(&session);
        self.session.send_replace(session);
        Ok(())
    }

    pub fn clock(&self) -> Option<&Clock> {
        self.launcher.clock.as_ref()
    }
}
