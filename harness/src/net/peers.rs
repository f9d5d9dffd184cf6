//! Finds the worker behind a loopback connection: first the socket's inode, then its owner.

use std::collections::HashMap;
use std::net::SocketAddr;

use procfs::net::{self, TcpNetEntry};
use procfs::process::{self, FDTarget, Process};
use rustix::net::{AddressFamily, SocketFlags, SocketType, netlink, socket_with};

/// The kernel's list of sockets is no snapshot, and can skip an entry while others come and go.
const TRIES: usize = 3;

/// `workers` maps process groups to workers.
pub(super) fn owner(
    peer: SocketAddr,
    proxy: SocketAddr,
    workers: &HashMap<i32, usize>,
) -> Option<usize> {
    let inode = match ask_kernel(peer, proxy) {
        Some(inode) => inode,
        None => (0..TRIES).find_map(|_| search_proc(peer, proxy))?,
    };
    let worker_owning = |process: Process| {
        let worker = *workers.get(&process.stat().ok()?.pgrp)?;
        let mut descriptors = process.fd().ok()?.flatten();
        descriptors
            .any(|fd| matches!(fd.target, FDTarget::Socket(found) if found == inode))
            .then_some(worker)
    };
    let mut leaders = workers.keys().filter_map(|&pid| Process::new(pid).ok());
    leaders
        .find_map(worker_owning)
        .or_else(|| process::all_processes().ok()?.flatten().find_map(worker_owning))
}

/// One exact lookup, as in `sock_diag(7)`.
fn ask_kernel(peer: SocketAddr, proxy: SocketAddr) -> Option<u64> {
    const SOCK_DIAG_BY_FAMILY: u16 = 20;
    const NLM_F_REQUEST: u16 = 1;
    const IPV4_TCP: [u8; 4] = [2, 6, 0, 0];
    const ALL_STATES: [u8; 4] = [0xff; 4];
    const NO_COOKIE: [u8; 8] = [0xff; 8];
    const INODE_IN_REPLY: std::ops::Range<usize> = 84..88;

    let (SocketAddr::V4(peer), SocketAddr::V4(proxy)) = (peer, proxy) else { return None };
    let (kind, flags) = (SOCK_DIAG_BY_FAMILY.to_ne_bytes(), NLM_F_REQUEST.to_ne_bytes());
    let header = [&72u32.to_ne_bytes()[..], &kind, &flags, &[0; 8]].concat();
    let ports = [peer.port().to_be_bytes(), proxy.port().to_be_bytes()].concat();
    let addresses = [&peer.ip().octets()[..], &[0; 12], &proxy.ip().octets(), &[0; 12]].concat();
    let request =
        [&header[..], &IPV4_TCP, &ALL_STATES, &ports, &addresses, &[0; 4], &NO_COOKIE].concat();

    let (family, protocol) = (AddressFamily::NETLINK, Some(netlink::SOCK_DIAG));
    let socket = socket_with(family, SocketType::DGRAM, SocketFlags::CLOEXEC, protocol).ok()?;
    let mut reply = [0; 512];
    rustix::io::write(&socket, &request).ok()?;
    rustix::io::read(&socket, &mut reply).ok()?;
    let inode = u32::from_ne_bytes(reply[INODE_IN_REPLY].try_into().ok()?);
    (reply[4..6] == kind).then_some(inode.into())
}

/// A kernel without `sock_diag` needs this. It reads every socket of the machine, which is slow.
fn search_proc(peer: SocketAddr, proxy: SocketAddr) -> Option<u64> {
    // A dual-stack client is listed under IPv6, with mapped addresses.
    let plain = |address: SocketAddr| SocketAddr::new(address.ip().to_canonical(), address.port());
    let find = |table: Vec<TcpNetEntry>| {
        table.into_iter().find(|entry| {
            plain(entry.local_address) == peer && plain(entry.remote_address) == proxy
        })
    };
    net::tcp().ok().and_then(find).or_else(|| find(net::tcp6().ok()?)).map(|entry| entry.inode)
}

#[cfg(test)]
mod tests {
    use std::net::{TcpListener, TcpStream};

    use super::*;

    #[test]
    fn a_connection_is_traced_to_its_process_group_by_either_lookup() {
        let listener = TcpListener::bind("127.0.0.2:0").unwrap();
        let proxy = listener.local_addr().unwrap();
        let client = TcpStream::connect(proxy).unwrap();
        let peer = client.local_addr().unwrap();
        let group = rustix::process::getpgrp().as_raw_pid();
        assert_eq!(owner(peer, proxy, &HashMap::from([(group, 3)])), Some(3));
        assert_eq!(owner(peer, proxy, &HashMap::new()), None);

        let listed = (0..100).find_map(|_| search_proc(peer, proxy)).unwrap();
        match ask_kernel(peer, proxy) {
            Some(inode) => assert_eq!(inode, listed),
            None => eprintln!("skipped: this kernel has no sock_diag"),
        }
    }
}
