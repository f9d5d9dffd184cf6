//! One run's nodes, as processes or as containers. Nothing else tells the two apart.

use std::net::{IpAddr, Ipv4Addr};
use std::path::PathBuf;

use anyhow::Result;
use rustix::process::Signal;

use super::docker::Containers;
use super::local::Processes;
use crate::clock::Clock;

pub const CONFIG: &str = "redis.conf";

pub enum Hosts {
    Local(Processes),
    Docker(Containers),
}

pub struct Place {
    pub ip: Ipv4Addr,
    /// For commands, and for Cluster's bus.
    pub ports: [u16; 2],
    /// Where the node's proxy is to listen.
    pub front: Ipv4Addr,
}

/// How to start a node, the first time and after each kill.
pub struct Launch {
    pub name: String,
    pub ip: IpAddr,
    /// Its working folder, which holds [`CONFIG`].
    pub home: PathBuf,
    pub log: PathBuf,
    pub is_sentinel: bool,
    pub clock: Option<Clock>,
}

impl Launch {
    pub(super) fn arguments(&self) -> Vec<String> {
        let mode = self.is_sentinel.then(|| "--sentinel".to_owned());
        [format!("./{CONFIG}")].into_iter().chain(mode).collect()
    }
}

impl Hosts {
    pub fn place(&self, node: usize) -> Result<Place> {
        match self {
            Self::Local(processes) => processes.place(node),
            Self::Docker(containers) => Ok(containers.place(node)),
        }
    }

    pub async fn start(&self, launch: &Launch) -> Result<()> {
        match self {
            Self::Local(processes) => processes.start(launch),
            Self::Docker(containers) => containers.start(launch).await,
        }
    }

    /// Returns once the node is gone.
    pub async fn kill(&self, launch: &Launch) -> Result<()> {
        match self {
            Self::Local(processes) => processes.process(launch)?.kill().await,
            Self::Docker(containers) => containers.kill(launch).await?,
        }
        Ok(())
    }

    pub async fn set_paused(&self, launch: &Launch, paused: bool) -> Result<()> {
        let signal = if paused { Signal::STOP } else { Signal::CONT };
        match self {
            Self::Local(processes) => processes.process(launch)?.signal(signal),
            Self::Docker(containers) => containers.set_paused(launch, paused).await?,
        }
        Ok(())
    }

    /// What else to try if the nodes do not find each other.
    pub fn advice(&self) -> &'static str {
        match self {
            Self::Local(_) => "",
            Self::Docker(_) => {
                "; if a firewall keeps containers from the host, use --backend local"
            }
        }
    }
}
