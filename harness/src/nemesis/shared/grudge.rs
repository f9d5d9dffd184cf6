//! Which links a partition cuts: its grudge, in Jepsen's word. Each shape returns its description.

use std::collections::BTreeMap;

use crate::net::{Effect, Endpoint, Rules};
use crate::setup::{Layout, worker_name};

pub struct Grudge<'a> {
    layout: Layout,
    workers: usize,
    order: &'a [usize],
    pub rules: Rules,
    /// What to call one worker, and several.
    pub nouns: (&'static str, &'static str),
}

impl<'a> Grudge<'a> {
    pub fn new(layout: Layout, workers: usize, order: &'a [usize]) -> Self {
        Self { layout, workers, order, rules: Rules::default(), nouns: ("worker", "workers") }
    }

    /// One worker sees only the primary; no other sees it. Where fewer than all replicas have to
    /// acknowledge, that many stay with the primary, so that it can go on granting.
    pub fn isolate(
        &mut self,
        target: usize,
        primary: usize,
        companions: usize,
        key: &str,
    ) -> String {
        let others: Vec<usize> =
            self.order.iter().copied().filter(|&node| node != primary).collect();
        let shard: Vec<usize> = self.layout.members(self.layout.shard_of(primary)).collect();
        let companions: Vec<usize> =
            others.iter().copied().filter(|node| shard.contains(node)).take(companions).collect();
        for &node in companions.iter().chain([&primary]) {
            self.rules.cut(
                Endpoint::Node(node),
                others.iter().copied().filter(|other| !companions.contains(other)),
            );
        }
        self.rules.cut(Endpoint::Worker(target), others);
        for other in (0..self.workers).filter(|&worker| worker != target) {
            self.rules.cut(Endpoint::Worker(other), [primary]);
        }
        let (primary, target) = (self.names(&[primary]), worker_name(target));
        let noun = self.nouns.0;
        let alone = format!("left {primary}, the primary of key {key}, alone with {noun} {target}");
        match companions[..] {
            [] => alone,
            _ => format!("{alone} and, until the failover, {}", self.names(&companions)),
        }
    }

    /// Independent servers have no primary. The hardest case for a quorum is two majorities that
    /// share a single server.
    pub fn bridge(&mut self, target: usize) -> String {
        let (near, rest) = self.order.split_at(self.order.len() / 2);
        let (bridge, far) = rest.split_at(1);
        for worker in 0..self.workers {
            self.rules.cut(
                Endpoint::Worker(worker),
                if worker == target { far } else { near }.iter().copied(),
            );
        }
        let (one, several) = self.nouns;
        format!(
            "gave {one} {} one majority and the other {several} another, sharing only {}",
            worker_name(target),
            self.names(bridge)
        )
    }

    pub fn split(&mut self, minority: usize) -> String {
        self.connect_by_position(|a, b| (a < minority) == (b < minority));
        format!("cut {} off from the other nodes", self.names(&self.order[..minority]))
    }

    /// Every node sees a majority, and no two see the same one.
    pub fn ring(&mut self) -> String {
        let size = self.order.len();
        let peers = size / 2;
        let with_opposite = peers % 2 == 1 && size.is_multiple_of(2);
        let radius = if with_opposite { peers / 2 } else { peers.div_ceil(2) };
        self.connect_by_position(|a, b| {
            let distance = a.abs_diff(b).min(size - a.abs_diff(b));
            distance <= radius || (with_opposite && distance == size / 2)
        });
        format!("let each of {} see a different majority", self.names(self.order))
    }

    /// Holds what the first node sends, or else what is sent to it.
    pub fn one_way(&mut self, outbound: bool) -> String {
        let node = Endpoint::Node(self.order[0]);
        let workers = (0..self.workers).map(Endpoint::Worker);
        for other in workers.chain(self.order.iter().copied().map(Endpoint::Node)) {
            let (from, to) = if outbound { (node, other) } else { (other, node) };
            self.rules.one_way(from, to, Effect::Cut);
        }
        format!(
            "held all traffic {} {}",
            if outbound { "from" } else { "to" },
            self.names(&self.order[..1])
        )
    }

    /// As in Jepsen, each worker sits beside one node and reaches what that node reaches.
    fn connect_by_position(&mut self, connected: impl Fn(usize, usize) -> bool) {
        let (order, workers) = (self.order, self.workers);
        let nodes =
            order.iter().enumerate().map(|(position, &node)| (Endpoint::Node(node), position));
        let placed =
            (0..workers).map(|worker| (Endpoint::Worker(worker), worker * order.len() / workers));
        for (endpoint, position) in nodes.chain(placed) {
            self.rules.cut(
                endpoint,
                (0..order.len())
                    .filter(|&other| !connected(position, other))
                    .map(|other| order[other]),
            );
        }
    }

    fn names(&self, nodes: &[usize]) -> String {
        nodes.iter().map(|&node| self.layout.node_name(node)).collect::<Vec<_>>().join(", ")
    }
}

/// For each node and worker, the nodes that it cannot send to.
pub fn by_name(rules: &Rules, layout: Layout) -> BTreeMap<String, Vec<String>> {
    let mut cuts: BTreeMap<String, Vec<String>> = BTreeMap::new();
    for (link, _) in rules.iter().filter(|(_, effect)| *effect == Effect::Cut) {
        let (from, to) = match link {
            (Endpoint::Node(from), Endpoint::Node(to)) => (layout.node_name(from), to),
            (Endpoint::Worker(from), Endpoint::Node(to)) => (worker_name(from), to),
            _ => continue,
        };
        cuts.entry(from).or_default().push(layout.node_name(to));
    }
    cuts
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;
    use crate::net::Service;
    use crate::setup::Topology;

    /// The nodes that each node, and then each of four workers, can still send to.
    fn views(
        topology: Topology,
        shape: impl Fn(&mut Grudge) -> String,
    ) -> (Vec<Vec<usize>>, Vec<Vec<usize>>) {
        let layout = Layout::from(topology);
        let order: Vec<usize> = (0..layout.nodes()).collect();
        let mut cuts = Grudge::new(layout, 4, &order);
        shape(&mut cuts);
        let view = |endpoint| {
            let is_open = |&node: &usize| {
                cuts.rules.on((endpoint, Endpoint::Node(node)), Service::Bus).is_none()
            };
            order.iter().copied().filter(is_open).collect()
        };
        (
            order.iter().map(|&node| view(Endpoint::Node(node))).collect(),
            (0..4).map(|worker| view(Endpoint::Worker(worker))).collect(),
        )
    }

    #[test]
    fn a_one_way_cut_leaves_the_other_way_open() {
        let (nodes, workers) = views(Topology::Independent, |cuts| cuts.one_way(true));
        assert_eq!((nodes[0].len(), nodes[1].len(), workers[0].len()), (1, 5, 5));
        let (nodes, workers) = views(Topology::Independent, |cuts| cuts.one_way(false));
        assert_eq!((nodes[0].len(), nodes[1].len(), workers[0].len()), (5, 4, 4));
    }

    #[test]
    fn in_a_ring_every_node_sees_a_bare_majority_of_its_own() {
        for layout in [Topology::Independent, Topology::Cluster].map(Layout::from) {
            let (nodes, _) = views(layout.topology, |cuts| cuts.ring());
            assert!(nodes.iter().all(|view| view.len() == layout.nodes() / 2 + 1), "{nodes:?}");
            assert_eq!(BTreeSet::from_iter(&nodes).len(), layout.nodes());
        }
    }

    #[test]
    fn a_split_has_workers_on_both_sides() {
        let (_, workers) = views(Topology::Independent, |cuts| cuts.split(2));
        assert_eq!(workers, [vec![0, 1], vec![0, 1], vec![2, 3, 4], vec![2, 3, 4]]);
        let (_, workers) = views(Topology::Independent, |cuts| cuts.split(1));
        assert_eq!(workers[..2], [vec![0], vec![1, 2, 3, 4]]);
    }

    #[test]
    fn an_aimed_partition_leaves_one_worker_alone_with_the_primary() {
        let (nodes, workers) = views(Topology::Sentinel, |cuts| cuts.isolate(1, 2, 0, "a"));
        let rest = vec![0, 1, 3, 4, 5];
        assert_eq!((&nodes[2], &nodes[0]), (&vec![2], &rest));
        assert_eq!(workers, [rest.clone(), vec![2], rest.clone(), rest]);

        let (_, workers) = views(Topology::Independent, |cuts| cuts.bridge(1));
        assert_eq!(workers[..2], [vec![2, 3, 4], vec![0, 1, 2]]);
    }
}
