//! Finds the worker behind a loopback connection, through `/proc`.

use std::collections::HashMap;
use std::net::SocketAddr;

use procfs::net::{self, TcpNetEntry};
use procfs::process::{self, FDTarget, Process};

/// The kernel's list of sockets is no snapshot, and can skip an entry while others come and go.
const TRIES: usize = 3;

/// `workers` maps process groups to workers.
pub(super) fn owner(
    peer: SocketAddr,
    proxy: SocketAddr,
    workers: &HashMap<i32, usize>,
) -> Option<usize> {
    let inode = (0..TRIES).find_map(|_| socket_inode(peer, proxy))?;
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

fn socket_inode(peer: SocketAddr, proxy: SocketAddr) -> Option<u64> {
    // A dual-stack client is listed under IPv6, with mapped addresses.
    let plain = |address: SocketAddr| SocketAddr::new(address.ip().to_canonical(), address.port());
    let find = |table: Vec<TcpNetEntry>| {
        table.into_iter().find(|entry| {
            plain(entry.local_address) == peer && plain(entry.remote_address) == proxy
        })
    };
    net::tcp().ok().and_then(find).or_else(|| find(net::tcp6().ok()?)).map(|entry| entry.inode)
}
