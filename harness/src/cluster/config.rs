//! Each node's configuration file. Failure detection is set to one second, so that a failover
//! fits in a short run.

use super::MASTER_NAME;
use super::addresses::Address;
use crate::scenario::Topology;

pub(super) fn for_node(topology: Topology, node: usize, addresses: &[Address]) -> String {
    let Address { ip, client, .. } = &addresses[node];
    // Without `bind-source-addr` the proxy cannot tell who is calling. Protected mode would
    // refuse every loopback address but 127.0.0.1.
    let common =
        format!("bind {ip}\nport {}\nbind-source-addr {ip}\nprotected-mode no\n", client.real);
    if node >= topology.data_nodes() {
        return common + &sentinel(topology, node, addresses);
    }
    let role = match topology {
        Topology::Cluster => cluster_member(&addresses[node]),
        Topology::Sentinel if node > 0 => {
            format!("replicaof {} {}\n", addresses[0].ip, addresses[0].client.proxy)
        }
        _ => String::new(),
    };
    common + &data_node(&addresses[node]) + &role
}

fn data_node(Address { ip, client, .. }: &Address) -> String {
    format!(
        "save \"\"
appendonly no
repl-diskless-sync-delay 0
repl-diskless-load swapdb
repl-ping-replica-period 1
replica-announce-ip {ip}
replica-announce-port {}
",
        client.proxy
    )
}

fn cluster_member(Address { ip, client, bus }: &Address) -> String {
    format!(
        "cluster-enabled yes
cluster-port {}
cluster-announce-ip {ip}
cluster-announce-port {}
cluster-announce-bus-port {}
cluster-node-timeout 1000
cluster-replica-validity-factor 0
cluster-require-full-coverage no
cluster-allow-replica-migration no
",
        bus.real, client.proxy, bus.proxy
    )
}

fn sentinel(topology: Topology, node: usize, addresses: &[Address]) -> String {
    let announced =
        |node: usize| format!("{} {}", addresses[node].ip, addresses[node].client.proxy);
    let id = |node: usize| format!("{node:040x}");
    let mut config = format!(
        "sentinel myid {}
sentinel announce-ip {}
sentinel announce-port {}
sentinel monitor {MASTER_NAME} {} 2
sentinel down-after-milliseconds {MASTER_NAME} 1000
sentinel failover-timeout {MASTER_NAME} 2000
sentinel parallel-syncs {MASTER_NAME} 2
",
        id(node),
        addresses[node].ip,
        addresses[node].client.proxy,
        announced(0)
    );
    for peer in (topology.data_nodes()..topology.nodes()).filter(|&peer| peer != node) {
        config +=
            &format!("sentinel known-sentinel {MASTER_NAME} {} {}\n", announced(peer), id(peer));
    }
    config
}
