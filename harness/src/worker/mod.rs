//! The harness's side of a worker: a child process that hosts some clients of one lock library.

mod ledger;
pub mod protocol;
mod session;

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use tokio::sync::watch;

pub use session::Session;

use crate::clock::Clock;
use crate::network::Network;
use crate::store::{Recorder, RunFolder};
use crate::supervisor::{Supervisor, this_program};
use protocol::{Init, Introduction};

pub fn name(index: usize) -> String {
    format!("w{}", index + 1)
}

/// Outlives the processes that serve as it.
pub struct Worker {
    launcher: Launcher,
    session: watch::Sender<Arc<Session>>,
    pub introduction: Introduction,
}

pub struct Launcher {
    index: usize,
    init: Init,
    log: PathBuf,
    clock: Option<Clock>,
    network: Arc<Network>,
    supervisor: Supervisor,
}

impl Launcher {
    pub fn new(
        index: usize,
        init: Init,
        folder: &RunFolder,
        network: &Arc<Network>,
        supervisor: &Supervisor,
    ) -> Self {
        let (network, supervisor) = (Arc::clone(network), supervisor.clone());
        Self { index, init, log: folder.log(&name(index)), clock: None, network, supervisor }
    }

    pub async fn start(self, clock: Option<Clock>) -> Result<Arc<Worker>> {
        let launcher = Self { clock, ..self };
        let (session, introduction) = launcher.launch().await?;
        Ok(Arc::new(Worker { launcher, session: watch::Sender::new(session), introduction }))
    }

    async fn launch(&self) -> Result<(Arc<Session>, Introduction)> {
        let mut command = this_program("worker");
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

    pub fn record_to(&self, recorder: &Arc<Recorder>) {
        self.session().record_to(Arc::clone(recorder));
    }

    pub async fn restart(&self, recorder: &Arc<Recorder>) -> Result<()> {
        let (session, _) = self.launcher.launch().await?;
        session.record_to(Arc::clone(recorder));
        self.session.send_replace(session);
        Ok(())
    }

    pub fn clock(&self) -> Option<&Clock> {
        self.launcher.clock.as_ref()
    }
}
