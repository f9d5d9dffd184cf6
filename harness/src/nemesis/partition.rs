//! Partitions: Jepsen's shapes, one-way cuts, and a cut aimed at a lock's primary.

use anyhow::Result;

use super::{Strike, failover};
use crate::network::{Effect, Party, Rules};
use crate::scenario::Shape;

pub(super) async fn any(strike: &Strike<'_>) -> Result<()> {
    let (mut cuts, nodes) = (strike.cuts(), strike.fault.order.len());
    let description = match (&strike.fault.shape, &strike.primaries[..]) {
        (Shape::Aimed { key, worker }, &[primary]) if nodes > 1 => {
            return depose(strike, primary, *worker, key).await;
        }
        (Shape::Aimed { worker, .. }, _) if nodes > 1 => cuts.bridge(*worker),
        (Shape::One, _) => cuts.split(1),
        (Shape::Majority, _) => cuts.split((nodes - 1) / 2),
        (Shape::Ring, _) => cuts.ring(),
        (Shape::OneWay { outbound }, _) => cuts.one_way(*outbound),
        _ => return of_clients(strike).await,
    };
    strike.announce_cuts(description, &cuts.rules);
    strike.impose(cuts.rules).await?;
    strike.await_go().await;
    strike.linger().await;
    strike.prove_traffic("held");
    Ok(())
}

async fn depose(strike: &Strike<'_>, primary: usize, insider: usize, key: &str) -> Result<()> {
    let scenario = strike.rig.scenario;
    let escorts = if scenario.survives_a_lost_server() { scenario.knobs.replica_acks } else { 0 };
    let (mut at_first, mut later) = (strike.cuts(), strike.cuts());
    let description = at_first.isolate(insider, primary, escorts, key);
    strike.announce_cuts(description, &at_first.rules);
    strike.impose(at_first.rules).await?;
    strike.await_go().await;
    if scenario.can_fail_over() {
        failover::prove_replaced(strike, primary).await;
    }
    // The replicas that stayed with the old primary go over to the new one, which needs them too.
    later.isolate(insider, primary, 0, key);
    strike.impose(later.rules).await?;
    strike.linger().await;
    strike.prove_traffic("held");
    Ok(())
}

pub(super) async fn of_clients(strike: &Strike<'_>) -> Result<()> {
    let (mut rules, names) = (Rules::default(), strike.workers_by_name());
    for worker in strike.workers().iter().copied().map(Party::Worker) {
        for node in strike.fault.order.iter().copied().map(Party::Node) {
            match strike.fault.shape {
                Shape::OneWayClients { outbound: true, .. } => {
                    rules.one_way(worker, node, Effect::Cut)
                }
                Shape::OneWayClients { .. } => rules.one_way(node, worker, Effect::Cut),
                _ => rules.both_ways(worker, node, Effect::Cut),
            }
        }
    }
    let description = match &strike.fault.shape {
        Shape::OneWayClients { outbound: true, .. } => format!("held all traffic from {names}"),
        Shape::OneWayClients { .. } => format!("held all traffic to {names}"),
        Shape::Aimed { key, .. } => format!("cut {names} off from every node as it held key {key}"),
        _ => format!("cut {names} off from every node"),
    };
    strike.await_go().await;
    strike.announce_cuts(description, &rules);
    strike.impose(rules).await?;
    strike.linger().await;
    strike.prove_traffic("held");
    Ok(())
}
