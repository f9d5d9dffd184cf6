//! Gives each server a loopback address of its own, so that no two compete for a port.

use std::net::{Ipv4Addr, TcpListener};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};

use anyhow::{Context, Result, bail};

/// The addresses 127.x.y.0/24. No other part of Lockstorm uses them while this lives.
pub struct Subnet {
    prefix: [u8; 2],
    /// The kernel frees an abstract socket's name however its process ends.
    _reservation: UnixDatagram,
}

impl Subnet {
    /// Reserves a random one.
    pub fn reserve() -> Result<Self> {
        for _ in 0..100 {
            let prefix @ [x, y] = [rand::random_range(1..255), rand::random()];
            let name = SocketAddr::from_abstract_name(format!("lockstorm-127.{x}.{y}"))?;
            if let Ok(_reservation) = UnixDatagram::bind_addr(&name) {
                return Ok(Self { prefix, _reservation });
            }
        }
        bail!("cannot reserve a block of loopback addresses")
    }

    /// The address that ends in `host`.
    pub fn address(&self, host: u8) -> Ipv4Addr {
        Ipv4Addr::new(127, self.prefix[0], self.prefix[1], host)
    }
}

/// Returns `N` different ports that are free on `ip`.
pub fn free_ports<const N: usize>(ip: Ipv4Addr) -> Result<[u16; N]> {
    let (mut ports, mut listeners) = ([0; N], Vec::new());
    for port in &mut ports {
        let listener =
            TcpListener::bind((ip, 0)).with_context(|| format!("cannot listen on {ip}"))?;
        *port = listener.local_addr()?.port();
        listeners.push(listener);
    }
    Ok(ports)
}
