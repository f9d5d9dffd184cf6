//! The local backend: each node is a child process, with a loopback address of its own.

use std::collections::HashMap;
use std::path::PathBuf;

use anyhow::{Context, Result};
use lockstorm_servers::launch;
use lockstorm_servers::loopback::{Subnet, free_ports};
use parking_lot::Mutex;
use tokio::process::Command;

use super::{NodeSpec, Placement};
use crate::process::{Clock, Process, Supervisor, open_log};

pub struct Processes {
    program: PathBuf,
    supervisor: Supervisor,
    subnet: Subnet,
    by_name: Mutex<HashMap<String, Process>>,
}

impl Processes {
    pub(super) fn reserve(program: PathBuf, supervisor: Supervisor) -> Result<Self> {
        Ok(Self { program, supervisor, subnet: Subnet::reserve()?, by_name: Mutex::default() })
    }

    /// The ports stay free, since only the node itself listens on its address.
    pub(super) fn place(&self, node: usize) -> Result<Placement> {
        let ip = self.subnet.address(u8::try_from(node + 1)?);
        let front = self.subnet.address(u8::try_from(node + 101)?);
        Ok(Placement { ip, ports: free_ports(ip)?, front })
    }

    pub(super) fn start(&self, spec: &NodeSpec) -> Result<()> {
        let command =
            launch::command(&self.program, &spec.home, spec.is_sentinel, open_log(&spec.log)?);
        let mut command = Command::from(command?);
        command.envs(spec.clock.iter().flat_map(Clock::variables));
        let title = format!("server {}", spec.name);
        let (process, _) = self.supervisor.start(title, command, spec.log.clone())?;
        self.by_name.lock().insert(spec.name.clone(), process);
        Ok(())
    }

    pub(super) fn process(&self, spec: &NodeSpec) -> Result<Process> {
        self.by_name.lock().get(&spec.name).cloned().context("a server was never started")
    }
}
