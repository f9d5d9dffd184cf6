//! The commands that join running servers into a Redis Cluster.

use std::net::SocketAddr;

const SLOTS: usize = 16384;

/// The shard that [`formation`] gives this slot to.
pub fn shard_of_slot(slot: usize, shards: usize) -> usize {
    slot / SLOTS.div_ceil(shards)
}

/// Returns each command with the index of the node to send it to, in order. `nodes` has each
/// node's address and bus port. The first `shards` of them share the slots, and the others get none.
pub fn formation(nodes: &[(SocketAddr, u16)], shards: usize) -> Vec<(usize, String)> {
    let (mut commands, share) = (Vec::new(), SLOTS.div_ceil(shards));
    for node in 0..nodes.len() {
        // Distinct epochs spare the nodes a slow round of resolving collisions.
        commands.push((node, format!("CLUSTER SET-CONFIG-EPOCH {}", node + 1)));
        if node < shards {
            let (first, last) = (node * share, SLOTS.min((node + 1) * share) - 1);
            commands.push((node, format!("CLUSTER ADDSLOTSRANGE {first} {last}")));
        }
    }
    for node in 0..nodes.len() {
        for (peer, bus) in &nodes[..node] {
            commands.push((node, format!("CLUSTER MEET {} {} {bus}", peer.ip(), peer.port())));
        }
    }
    commands
}
