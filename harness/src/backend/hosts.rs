//! One run's nodes, as processes or as containers. Nothing else tells the two apart.

use std::net::{IpAddr, Ipv4Addr};
use std::path::PathBuf;

use anyhow::Result;
use rustix::process::Signal;

use super::docker::Containers;
use super::local::Processes;
use crate::process::Clock;

pub enum Hosts {
    Local(Processes),
    Docker(Box<Containers>),
}

pub struct Placement {
    pub ip: Ipv4Addr,
    /// The first is for commands, and the second for Cluster's bus.
    pub ports: [u16; 2],
    /// Where the node's proxy is to listen.
    pub front: Ipv4Addr,
}

/// How to start a node, the first time and after each kill.
pub struct NodeSpec {
    pub name: String,
    pub ip: IpAddr,
    /// Its working folder, which holds its configuration.
    pub home: PathBuf,
    pub log: PathBuf,
    pub is_sentinel: bool,
    pub clock: Option<Clock>,
}

impl Hosts {
    pub fn place(&self, node: usize) -> Result<Placement> {
        match self {
            Self::Local(processes) => processes.place(node),
            Self::Docker(containers) => Ok(containers.place(node)),
        }
    }

    pub async fn start(&self, spec: &NodeSpec) -> Result<()> {
        match self {
            Self::Local(processes) => processes.start(spec),
            Self::Docker(containers) => containers.start(spec).await,
        }
    }

    /// Returns once the node is gone.
    pub async fn kill(&self, spec: &NodeSpec) -> Result<()> {
        match self {
            Self::Local(processes) => processes.process(spec)?.kill().await,
            Self::Docker(containers) => containers.kill(spec).await?,
        }
        Ok(())
    }

    pub fn process_group(&self, spec: &NodeSpec) -> Option<i32> {
        match self {
            Self::Local(processes) => Some(processes.process(spec).ok()?.group()),
            Self::Docker(_) => None,
        }
    }

    pub async fn set_paused(&self, spec: &NodeSpec, paused: bool) -> Result<()> {
        let signal = if paused { Signal::STOP } else { Signal::CONT };
        match self {
            Self::Local(processes) => processes.process(spec)?.signal(signal),
            Self::Docker(containers) => containers.set_paused(spec, paused).await?,
        }
        Ok(())
    }
}
