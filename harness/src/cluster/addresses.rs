//! Loopback addresses and ports that no other run is using.

use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{self as unix, UnixDatagram};
use std::sync::Arc;

use anyhow::{Context, Result, bail};

use crate::network::Network;

/// A block 127.x.y.0/24, reserved by an abstract socket that the kernel frees with the process.
pub(super) struct Subnet {
    prefix: [u8; 2],
    _reservation: UnixDatagram,
}

/// A port that a node listens on, and the proxy's port that it announces in its place.
#[derive(Clone, Copy)]
pub(super) struct Port {
    pub(super) real: u16,
    pub(super) proxy: u16,
}

pub(super) struct Address {
    pub(super) ip: Ipv4Addr,
    pub(super) client: Port,
    /// Used by Cluster nodes only.
    pub(super) bus: Port,
}

impl Subnet {
    pub(super) fn reserve() -> Result<Self> {
        for _ in 0..100 {
            let prefix = [rand::random_range(1..255), rand::random()];
            let name = unix::SocketAddr::from_abstract_name(format!(
                "lockstorm-127.{}.{}",
                prefix[0], prefix[1]
            ))?;
            if let Ok(reservation) = UnixDatagram::bind_addr(&name) {
                return Ok(Self { prefix, _reservation: reservation });
            }
        }
        bail!("cannot reserve a block of loopback addresses")
    }

    /// The real ports are free on return. Only this run binds to this address, so they stay so.
    pub(super) async fn allocate(&self, node: usize, network: &Arc<Network>) -> Result<Address> {
        let ip = Ipv4Addr::new(127, self.prefix[0], self.prefix[1], u8::try_from(node + 1)?);
        let mut placeholders = Vec::new();
        let mut port = async || -> Result<Port> {
            let placeholder =
                TcpListener::bind((ip, 0)).with_context(|| format!("cannot listen on {ip}"))?;
            let real: SocketAddr = placeholder.local_addr()?;
            placeholders.push(placeholder);
            Ok(Port { real: real.port(), proxy: network.front(node, real).await? })
        };
        Ok(Address { ip, client: port().await?, bus: port().await? })
    }
}
