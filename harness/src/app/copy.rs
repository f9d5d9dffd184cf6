//! One copy of an app. It survives restarts of its process.

use std::net::{Ipv4Addr, TcpListener};
use std::sync::Arc;

use anyhow::{Context, Result};
use parking_lot::Mutex;
use tokio::net::TcpStream;

use super::environment::{COPY, PORT};
use super::{Ledger, Shell};
use crate::net::Network;
use crate::process::{Clock, Process};
use crate::setup::worker_name;
use crate::worker::output::watch_log;

pub struct AppCopy {
    pub index: usize,
    pub ledger: Arc<Mutex<Ledger>>,
    pub(super) port: u16,
    launcher: Launcher,
    process: Mutex<Process>,
}

struct Launcher {
    shell: Shell,
    network: Arc<Network>,
    clock: Option<Clock>,
}

impl Launcher {
    fn launch(&self, index: usize, port: u16) -> Result<Process> {
        let (Self { shell, network, clock }, name) = (self, worker_name(index));
        let own = vec![(COPY, (index + 1).to_string()), (PORT, port.to_string())];
        let mut command = shell.command(&name, &shell.app.commands.start, own)?;
        command.envs(clock.iter().flat_map(Clock::variables));
        let (process, _) =
            shell.supervisor.start(format!("copy {name}"), command, shell.folder.log(&name))?;
        network.add_worker(index, process.group());
        Ok(process)
    }
}

/// The kernel gives no connection a port below this, so a copy's stays free while it is down.
const FIRST_EPHEMERAL_PORT: u16 = 32768;

fn free_port() -> Result<TcpListener> {
    let mut tries = (0..100).map(|_| rand::random_range(12_000..FIRST_EPHEMERAL_PORT));
    tries
        .find_map(|port| TcpListener::bind((Ipv4Addr::LOCALHOST, port)).ok())
        .context("no port is free for a copy")
}

impl AppCopy {
    pub fn start_all(
        count: usize,
        has_movable_clocks: bool,
        shell: &Shell,
        network: &Arc<Network>,
        ledger: &Arc<Mutex<Ledger>>,
    ) -> Result<Vec<Self>> {
        // Each is kept until all are chosen, so that no two are the same.
        let listeners: Vec<_> = (0..count).map(|_| free_port()).collect::<Result<_>>()?;
        let ports: Vec<_> =
            listeners.into_iter().map(|it| it.local_addr()).collect::<Result<_, _>>()?;
        let start = |(index, port): (usize, u16)| {
            let name = worker_name(index);
            let clock = has_movable_clocks.then(|| Clock::install(&shell.folder.node_home(&name)));
            let launcher = Launcher {
                shell: shell.clone(),
                network: Arc::clone(network),
                clock: clock.transpose()?,
            };
            let process = Mutex::new(launcher.launch(index, port)?);
            shell.supervisor.spawn(watch_log(format!("copy {name}"), shell.folder.log(&name)));
            Ok(Self { index, ledger: Arc::clone(ledger), port, launcher, process })
        };
        ports.iter().map(|address| address.port()).enumerate().map(start).collect()
    }

    pub fn process(&self) -> Process {
        self.process.lock().clone()
    }

    pub fn clock(&self) -> Option<&Clock> {
        self.launcher.clock.as_ref()
    }

    pub async fn is_listening(&self) -> bool {
        TcpStream::connect((Ipv4Addr::LOCALHOST, self.port)).await.is_ok()
    }

    pub async fn kill(&self) {
        self.process().kill().await;
        self.ledger.lock().see_killed(self.index);
    }

    pub fn restart(&self) -> Result<()> {
        *self.process.lock() = self.launcher.launch(self.index, self.port)?;
        Ok(())
    }
}
