//! The values of `--lock`: the protocol's four kinds, and the small locks that our driver adds.

use std::sync::LazyLock;

use super::Topology;
use crate::driver::planted;
use crate::registry::handle;

#[derive(Clone, Copy, Eq, PartialEq)]
enum Servers {
    /// The lock lives on one primary.
    One,
    /// It needs every server that it names.
    All,
    Majority,
}

pub struct LockSpec {
    name: &'static str,
    help: &'static str,
    servers: Servers,
    default_topology: Topology,
    pub can_wait_for_replicas: bool,
}

static LOCKS: LazyLock<Vec<LockSpec>> = LazyLock::new(|| {
    use Topology::{Cluster, Independent, Standalone};
    let kinds = [
        ("reentrant", "The library's reentrant lock", Servers::One, Cluster),
        ("fair", "The library's fair lock", Servers::One, Cluster),
        ("multi", "The library's MultiLock", Servers::All, Independent),
        ("redlock", "The library's RedLock", Servers::Majority, Independent),
    ];
    let kinds = kinds.map(|(name, help, servers, default_topology)| LockSpec {
        name,
        help,
        servers,
        default_topology,
        can_wait_for_replicas: true,
    });
    let small = planted::LOCKS.iter().map(|lock| {
        let (servers, default_topology) = match lock.takes_a_majority() {
            true => (Servers::Majority, Independent),
            false => (Servers::One, Standalone),
        };
        let (name, help) = (lock.name, lock.help);
        LockSpec { name, help, servers, default_topology, can_wait_for_replicas: false }
    });
    kinds.into_iter().chain(small).collect()
});

handle!(Lock for LockSpec, in LOCKS, called "lock");

impl Lock {
    pub const REENTRANT: Self = Self(0);
    pub const FAIR: Self = Self(1);
    pub const MULTI: Self = Self(2);
    pub const REDLOCK: Self = Self(3);
    /// The locks that the driver protocol names.
    pub const KINDS: [Self; 4] = [Self::REENTRANT, Self::FAIR, Self::MULTI, Self::REDLOCK];
}

impl LockSpec {
    fn name(&self) -> &'static str {
        self.name
    }

    fn help(&self) -> &'static str {
        self.help
    }

    pub fn takes_a_majority(&self) -> bool {
        self.servers == Servers::Majority
    }

    pub fn takes_several_keys(&self) -> bool {
        self.servers == Servers::All
    }

    pub fn default_topology(&self) -> Topology {
        self.default_topology
    }

    pub fn runs_on(&self, topology: Topology) -> bool {
        self.servers == Servers::All
            || self.takes_a_majority() == (topology == Topology::Independent)
    }
}
