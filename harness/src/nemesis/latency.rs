//! Slow links.

use std::time::Duration;

use anyhow::Result;

use super::Strike;
use crate::network::{Effect, Party, Rules};
use crate::scenario::Shape;

pub(super) async fn delay(strike: &Strike<'_>) -> Result<()> {
    let (layout, delay) = (strike.rig.scenario.layout(), strike.fault.amount());
    let (mut rules, names) = (Rules::default(), strike.workers_by_name());
    let each_way = Effect::Delay { mean: delay / 2, jitter: delay / 8 };
    let links = strike.workers().iter().flat_map(|&worker| {
        (0..layout.nodes()).map(move |node| (Party::Node(node), Party::Worker(worker)))
    });
    let description = match &strike.fault.shape {
        Shape::Aimed { key, .. } => {
            let late = Effect::Delay { mean: delay, jitter: Duration::ZERO };
            links.for_each(|(node, worker)| rules.one_way(node, worker, late));
            format!("made every reply to {names} {delay:?} late as it acquired key {key}")
        }
        Shape::Replication => {
            for node in 0..layout.data_nodes() {
                for sibling in layout.siblings(node) {
                    rules.one_way(Party::Node(node), Party::Node(sibling), each_way);
                }
            }
            format!("added about {delay:?} to each round trip of replication")
        }
        _ => {
            links.for_each(|(node, worker)| rules.both_ways(node, worker, each_way));
            format!("added about {delay:?} to each round trip of {names}")
        }
    };
    strike.announce(description);
    strike.impose(rules).await?;
    strike.await_go().await;
    strike.linger().await;
    strike.prove_traffic("delayed");
    Ok(())
}
