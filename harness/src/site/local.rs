//! The local backend: each node is a child process, with a loopback address of its own.

use std::collections::HashMap;
use std::net::{Ipv4Addr, TcpListener};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{self as unix, UnixDatagram};
use std::path::PathBuf;
use std::process::Stdio;

use anyhow::{Context, Result, bail};
use parking_lot::Mutex;
use tokio::process::Command;

use super::{Launch, Place};
use crate::clock::Clock;
use crate::supervisor::{Process, Supervisor, open_log};

pub struct Processes {
    program: PathBuf,
    supervisor: Supervisor,
    /// Of a block 127.x.y.0/24.
    prefix: [u8; 2],
    /// An abstract socket, which the kernel frees with the process.
    _reservation: UnixDatagram,
    by_name: Mutex<HashMap<String, Process>>,
}

impl Processes {
    pub(super) fn reserve(program: PathBuf, supervisor: Supervisor) -> Result<Self> {
        for _ in 0..100 {
            let prefix @ [x, y] = [rand::random_range(1..255), rand::random()];
            let name = unix::SocketAddr::from_abstract_name(format!("lockstorm-127.{x}.{y}"))?;
            if let Ok(_reservation) = UnixDatagram::bind_addr(&name) {
                return Ok(Self {
                    program,
                    supervisor,
                    prefix,
                    _reservation,
                    by_name: Mutex::default(),
                });
            }
        }
        bail!("cannot reserve a block of loopback addresses")
    }

    /// The ports are free on return, and only the node itself listens on its address.
    pub(super) fn place(&self, node: usize) -> Result<Place> {
        let address = |host| Ipv4Addr::new(127, self.prefix[0], self.prefix[1], host);
        let ip = address(u8::try_from(node + 1)?);
        let listen =
            || TcpListener::bind((ip, 0)).with_context(|| format!("cannot listen on {ip}"));
        let (data, bus) = (listen()?, listen()?);
        let ports = [data.local_addr()?.port(), bus.local_addr()?.port()];
        Ok(Place { ip, ports, front: address(u8::try_from(node + 101)?) })
    }

    pub(super) fn start(&self, launch: &Launch) -> Result<()> {
        let output = open_log(&launch.log)?;
        let mut command = Command::new(&self.program);
        command.current_dir(&launch.home).args(launch.arguments());
        command.envs(launch.clock.iter().flat_map(Clock::variables));
        command.stdin(Stdio::null()).stdout(output.try_clone()?).stderr(output);
        let title = format!("server {}", launch.name);
        let (process, _) = self.supervisor.start(title, command, launch.log.clone())?;
        self.by_name.lock().insert(launch.name.clone(), process);
        Ok(())
    }

    pub(super) fn process(&self, launch: &Launch) -> Result<Process> {
        self.by_name.lock().get(&launch.name).cloned().context("a server was never started")
    }
}
