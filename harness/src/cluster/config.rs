//! Each node's configuration file. Imported settings come last, and so win.

use super::MASTER_NAME;
use super::node::Address;
use crate::scenario::{Nemesis, Scenario, Topology};

pub(super) fn for_node(scenario: &Scenario, node: usize, addresses: &[Address]) -> String {
    let address = &addresses[node];
    let (ip, port) = (address.real.ip(), address.real.port());
    // Without `bind-source-addr` the proxy cannot tell who is calling. Protected mode would
    // refuse every address but 127.0.0.1.
    let common = format!("bind {ip}\nport {port}\nbind-source-addr {ip}\nprotected-mode no\n");
    if node >= scenario.layout().data_nodes() {
        return common + &sentinel(scenario, node, addresses);
    }
    let role = match scenario.topology {
        Topology::Cluster => cluster_member(scenario, address),
        Topology::Sentinel if node > 0 => format!("replicaof {}\n", addresses[0].words()),
        _ => String::new(),
    };
    let imported = scenario.production.redis_conf.iter().flat_map(|file| &file.applied);
    let imported = imported.filter(|(name, _)| *name != "cluster-enabled");
    let imported = String::from_iter(imported.map(|(name, value)| format!("{name} {value}\n")));
    let durable = scenario.nemeses.contains(&Nemesis::KillServerAof);
    common + &data_node(address, durable) + &role + &imported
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

fn cluster_member(scenario: &Scenario, address: &Address) -> String {
    let Address { announced, real_bus, announced_bus, .. } = address;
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
        scenario.failure_timeout().as_millis()
    )
}

fn sentinel(scenario: &Scenario, node: usize, addresses: &[Address]) -> String {
    let (layout, quorum) = (scenario.layout(), scenario.production.get("quorum").unwrap_or(2));
    let announced = |node: usize| addresses[node].words();
    let id = |node: usize| format!("{node:040x}");
    let mut config = format!(
        "sentinel myid {}
sentinel announce-ip {}
sentinel announce-port {}
sentinel monitor {MASTER_NAME} {} {quorum}
sentinel down-after-milliseconds {MASTER_NAME} {}
sentinel failover-timeout {MASTER_NAME} 2000
sentinel parallel-syncs {MASTER_NAME} 2
",
        id(node),
        addresses[node].announced.ip(),
        addresses[node].announced.port(),
        announced(0),
        scenario.failure_timeout().as_millis()
    );
    let imported = scenario.production.sentinel_conf.iter().flat_map(|file| &file.applied);
    for (name, value) in imported.filter(|(name, _)| *name != "quorum") {
        config += &format!("sentinel {name} {MASTER_NAME} {value}\n");
    }
    for peer in (layout.data_nodes()..layout.nodes()).filter(|&peer| peer != node) {
        config +=
            &format!("sentinel known-sentinel {MASTER_NAME} {} {}\n", announced(peer), id(peer));
    }
    config
}
