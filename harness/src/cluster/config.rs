//! Each node's configuration file. Failure detection is set to one second, so that a failover
//! fits in a short run.

use super::node::Address;
use super::{FAILURE_TIMEOUT, MASTER_NAME};
use crate::scenario::{Nemesis, Scenario, Topology};

pub(super) fn for_node(scenario: &Scenario, node: usize, addresses: &[Address]) -> String {
    let (topology, address) = (scenario.topology, &addresses[node]);
    let (ip, port) = (address.real.ip(), address.real.port());
    // Without `bind-source-addr` the proxy cannot tell who is calling. Protected mode would
    // refuse every address but 127.0.0.1.
    let common = format!("bind {ip}\nport {port}\nbind-source-addr {ip}\nprotected-mode no\n");
    if node >= topology.data_nodes() {
        return common + &sentinel(topology, node, addresses);
    }
    let role = match topology {
        Topology::Cluster => cluster_member(address),
        Topology::Sentinel if node > 0 => format!("replicaof {}\n", addresses[0].words()),
        _ => String::new(),
    };
    common + &data_node(address, scenario.nemeses.contains(&Nemesis::KillServerAof)) + &role
}

fn data_node(Address { announced, .. }: &Address, durable: bool) -> String {
    format!(
        "save \"\"
appendonly {}
appendfsync always
repl-diskless-sync-delay 0
repl-diskless-load swapdb
repl-ping-replica-period 1
replica-announce-ip {}
replica-announce-port {}
",
        if durable { "yes" } else { "no" },
        announced.ip(),
        announced.port()
    )
}

fn cluster_member(Address { announced, real_bus, announced_bus, .. }: &Address) -> String {
    format!(
        "cluster-enabled yes
cluster-port {real_bus}
cluster-announce-ip {}
cluster-announce-port {}
cluster-announce-bus-port {announced_bus}
cluster-node-timeout {}
cluster-replica-validity-factor 0
cluster-require-full-coverage no
cluster-allow-replica-migration no
",
        announced.ip(),
        announced.port(),
        FAILURE_TIMEOUT.as_millis()
    )
}

fn sentinel(topology: Topology, node: usize, addresses: &[Address]) -> String {
    let announced = |node: usize| addresses[node].words();
    let id = |node: usize| format!("{node:040x}");
    let mut config = format!(
        "sentinel myid {}
sentinel announce-ip {}
sentinel announce-port {}
sentinel monitor {MASTER_NAME} {} 2
sentinel down-after-milliseconds {MASTER_NAME} {}
sentinel failover-timeout {MASTER_NAME} 2000
sentinel parallel-syncs {MASTER_NAME} 2
",
        id(node),
        addresses[node].announced.ip(),
        addresses[node].announced.port(),
        announced(0),
        FAILURE_TIMEOUT.as_millis()
    );
    for peer in (topology.data_nodes()..topology.nodes()).filter(|&peer| peer != node) {
        config +=
            &format!("sentinel known-sentinel {MASTER_NAME} {} {}\n", announced(peer), id(peer));
    }
    config
}
