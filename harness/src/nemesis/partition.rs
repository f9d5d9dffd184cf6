//! Partitions: Jepsen's shapes, and one aimed at a lock's primary.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use anyhow::{Result, ensure};

use crate::cluster::Cluster;
use crate::network::{Link, Network, Party};
use crate::scenario::{Knobs, Shape, Topology};
use crate::store::FaultNote;
use crate::worker;

/// A split Sentinel election takes about 7 s.
const PROMOTION_LIMIT: Duration = Duration::from_secs(20);

pub struct Partition {
    pub note: FaultNote,
    links: BTreeSet<Link>,
    /// What the cut becomes after the failover, if it changes.
    later_links: Option<BTreeSet<Link>>,
    /// The primary that a replica must replace.
    deposed: Option<usize>,
}

/// Collects the pairs that a shape cuts, in both directions.
#[derive(Clone)]
struct Cuts<'a> {
    topology: Topology,
    workers: usize,
    order: &'a [usize],
    links: BTreeSet<Link>,
}

impl Partition {
    /// `primaries` are those of the key at which an aimed shape aims.
    pub fn design(
        shape: &Shape,
        order: &[usize],
        primaries: &[usize],
        topology: Topology,
        knobs: &Knobs,
    ) -> Self {
        let mut cuts = Cuts { topology, workers: knobs.workers, order, links: BTreeSet::new() };
        let (mut deposed, mut later_links) = (None, None);
        let (shape, description) = match (shape, primaries) {
            (Shape::Aimed { key, worker }, &[primary]) => {
                deposed = (topology.replicas() > 0).then_some(primary);
                let escorts =
                    if knobs.replica_acks < topology.replicas() { knobs.replica_acks } else { 0 };
                let mut later = cuts.clone();
                later.isolate(*worker, primary, 0, key);
                later_links = (escorts > 0).then_some(later.links);
                ("aimed", cuts.isolate(*worker, primary, escorts, key))
            }
            (Shape::Aimed { worker, .. }, _) => ("aimed", cuts.bridge(*worker)),
            (Shape::One, _) => ("one", cuts.split(1)),
            (Shape::Majority, _) => ("majority", cuts.split((order.len() - 1) / 2)),
            (Shape::Ring, _) => ("ring", cuts.ring()),
            (Shape::Clients { workers }, _) => ("clients", cuts.strand(workers)),
        };
        let note = FaultNote {
            fault: "partition".into(),
            shape: shape.into(),
            description,
            cuts: cuts.by_name(),
        };
        Self { note, links: cuts.links, later_links, deposed }
    }

    pub fn begin(&self, network: &Network) {
        network.cut(self.links.clone());
    }

    /// Waits for the failover that this partition is meant to cause, if any, and describes it.
    pub async fn await_failover(&self, cluster: &Cluster) -> Result<Option<String>> {
        let Some(primary) = self.deposed else { return Ok(None) };
        let successor = cluster.await_promotion(primary, PROMOTION_LIMIT).await?;
        let name = |node| cluster.topology.node_name(node);
        Ok(Some(format!("{} replaced {}", name(successor), name(primary))))
    }

    /// Hands the replicas that stayed with the old primary to the new one, which needs them too.
    pub fn tighten(&self, network: &Network) {
        self.later_links.iter().for_each(|links| network.cut(links.clone()));
    }

    /// A cut that stopped no traffic has tested nothing.
    pub fn prove_held(&self, network: &Network) -> Result<String> {
        let held = network.held().len();
        ensure!(held > 0, "nothing tried to cross the cut");
        Ok(format!("traffic was held on {held} links"))
    }

    pub fn heal(&self, network: &Network) {
        network.heal();
    }
}

impl Cuts<'_> {
    fn cut(&mut self, party: Party, nodes: impl IntoIterator<Item = usize>) {
        for node in nodes.into_iter().map(Party::Node).filter(|&node| node != party) {
            self.links.extend([(party, node), (node, party)]);
        }
    }

    /// One worker sees only the primary; no other sees it. Where fewer than all replicas have to
    /// acknowledge, that many stay with the primary, so that it can go on granting.
    fn isolate(&mut self, insider: usize, primary: usize, escorts: usize, key: &str) -> String {
        let others: Vec<usize> =
            self.order.iter().copied().filter(|&node| node != primary).collect();
        let shard: Vec<usize> = self.topology.members(self.topology.shard_of(primary)).collect();
        let escorts: Vec<usize> =
            others.iter().copied().filter(|node| shard.contains(node)).take(escorts).collect();
        for &node in escorts.iter().chain([&primary]) {
            self.cut(
                Party::Node(node),
                others.iter().copied().filter(|other| !escorts.contains(other)),
            );
        }
        self.cut(Party::Worker(insider), others);
        for outsider in (0..self.workers).filter(|&worker| worker != insider) {
            self.cut(Party::Worker(outsider), [primary]);
        }
        let (primary, insider) = (self.names(&[primary]), worker::name(insider));
        let alone =
            format!("left {primary}, the primary of key {key}, alone with worker {insider}");
        match escorts[..] {
            [] => alone,
            _ => format!("{alone} and, until the failover, {}", self.names(&escorts)),
        }
    }

    /// Independent servers have no primary. The hardest case for a quorum is two majorities that
    /// share a single server.
    fn bridge(&mut self, insider: usize) -> String {
        let (near, rest) = self.order.split_at(self.order.len() / 2);
        let (bridge, far) = rest.split_at(1);
        for worker in 0..self.workers {
            self.cut(
                Party::Worker(worker),
                if worker == insider { far } else { near }.iter().copied(),
            );
        }
        format!(
            "gave worker {} one majority and the other workers another, sharing only {}",
            worker::name(insider),
            self.names(bridge)
        )
    }

    fn split(&mut self, minority: usize) -> String {
        self.connect_by_position(|a, b| (a < minority) == (b < minority));
        format!("cut {} off from the other nodes", self.names(&self.order[..minority]))
    }

    /// Every node sees a majority, and no two see the same one.
    fn ring(&mut self) -> String {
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

    fn strand(&mut self, workers: &[usize]) -> String {
        for &worker in workers {
            self.cut(Party::Worker(worker), self.order.iter().copied());
        }
        let names: Vec<String> = workers.iter().map(|&index| worker::name(index)).collect();
        format!("cut {} off from every node", names.join(", "))
    }

    /// As in Jepsen, each worker sits beside one node and reaches what that node reaches.
    fn connect_by_position(&mut self, connected: impl Fn(usize, usize) -> bool) {
        let (order, workers) = (self.order, self.workers);
        let nodes = order.iter().enumerate().map(|(position, &node)| (Party::Node(node), position));
        let seated =
            (0..workers).map(|worker| (Party::Worker(worker), worker * order.len() / workers));
        for (party, position) in nodes.chain(seated) {
            self.cut(
                party,
                (0..order.len())
                    .filter(|&other| !connected(position, other))
                    .map(|other| order[other]),
            );
        }
    }

    fn names(&self, nodes: &[usize]) -> String {
        nodes.iter().map(|&node| self.topology.node_name(node)).collect::<Vec<_>>().join(", ")
    }

    fn by_name(&self) -> BTreeMap<String, Vec<String>> {
        let mut cuts: BTreeMap<String, Vec<String>> = BTreeMap::new();
        for link in &self.links {
            let (from, to) = match *link {
                (Party::Node(from), Party::Node(to)) => (self.topology.node_name(from), to),
                (Party::Worker(from), Party::Node(to)) => (worker::name(from), to),
                _ => continue,
            };
            cuts.entry(from).or_default().push(self.topology.node_name(to));
        }
        cuts
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The nodes that each node, and then each of four workers, can still reach.
    fn views(
        shape: &Shape,
        topology: Topology,
        primaries: &[usize],
    ) -> (Vec<Vec<usize>>, Vec<Vec<usize>>) {
        let order: Vec<usize> = (0..topology.nodes()).collect();
        let links = Partition::design(shape, &order, primaries, topology, &Knobs::DEFAULT).links;
        assert!(links.iter().all(|&(from, to)| links.contains(&(to, from))));
        let view = |party| {
            order
                .iter()
                .copied()
                .filter(|&node| !links.contains(&(party, Party::Node(node))))
                .collect()
        };
        (
            order.iter().map(|&node| view(Party::Node(node))).collect(),
            (0..4).map(|worker| view(Party::Worker(worker))).collect(),
        )
    }

    #[test]
    fn in_a_ring_every_node_sees_a_bare_majority_of_its_own() {
        for topology in [Topology::Independent, Topology::Cluster] {
            let (nodes, _) = views(&Shape::Ring, topology, &[]);
            assert!(nodes.iter().all(|view| view.len() == topology.nodes() / 2 + 1), "{nodes:?}");
            assert_eq!(BTreeSet::from_iter(&nodes).len(), topology.nodes());
        }
    }

    #[test]
    fn a_split_has_workers_on_both_sides() {
        let (_, workers) = views(&Shape::Majority, Topology::Independent, &[]);
        assert_eq!(workers, [vec![0, 1], vec![0, 1], vec![2, 3, 4], vec![2, 3, 4]]);
        let (_, workers) = views(&Shape::One, Topology::Independent, &[]);
        assert_eq!(workers[..2], [vec![0], vec![1, 2, 3, 4]]);
    }

    #[test]
    fn an_aimed_partition_leaves_one_worker_alone_with_the_primary() {
        let aimed = Shape::Aimed { key: "a".into(), worker: 1 };
        let (nodes, workers) = views(&aimed, Topology::Sentinel, &[2]);
        let rest = vec![0, 1, 3, 4, 5];
        assert_eq!((&nodes[2], &nodes[0]), (&vec![2], &rest));
        assert_eq!(workers, [rest.clone(), vec![2], rest.clone(), rest]);

        let (_, workers) = views(&aimed, Topology::Independent, &[0, 1, 2, 3, 4]);
        assert_eq!(workers[..2], [vec![2, 3, 4], vec![0, 1, 2]]);
    }
}
