//! The countdown latch.

use futures_util::future::join_all;
use lockstorm_locks::ErrorKind;
use lockstorm_testbed::{Cluster, Proxy, Server, soon};

use crate::failover::on_cluster;
use crate::support::*;

const CHANNEL: &str = "redisson_countdownlatch__channel__{l}";

#[tokio::test]
async fn k1_k2_k3_k6_the_count_stops_at_zero_where_its_key_goes() {
    let (server, client) = server_and_client().await;
    let latch = client.count_down_latch("l");
    soon(latch.wait()).await.unwrap();
    assert!(!latch.delete().await.unwrap());
    assert_eq!(kind_of(latch.try_set_count(0).await), ErrorKind::InvalidInput);
    assert!(latch.try_set_count(2).await.unwrap() && !latch.try_set_count(5).await.unwrap());
    assert_eq!(server.ask::<String>("GET l"), "2");
    for expected in [1, 0, 0, 0] {
        latch.count_down().await.unwrap();
        assert_eq!(latch.count().await.unwrap(), expected);
    }
    assert_eq!(server.lock_keys(), NOTHING);
    assert!(latch.try_set_count(1).await.unwrap() && latch.delete().await.unwrap());
}

#[tokio::test]
async fn k4_k5_nobody_passes_before_zero_and_everybody_after() {
    let (server, client) = server_and_client().await;
    let latch = client.count_down_latch("l");
    for by_deletion in [false, true] {
        latch.try_set_count(2).await.unwrap();
        let mut waiters = Vec::new();
        for _ in 0..3 {
            let own = connect(server.url()).await.count_down_latch("l");
            let waiting = async move { join_all([own.wait(), own.wait()]).await };
            waiters.push(listening(&server, CHANNEL, waiting).await);
        }
        latch.count_down().await.unwrap();
        assert!(waiters.iter().all(|waiter| !waiter.is_finished()));
        if by_deletion { latch.delete().await.map(drop) } else { latch.count_down().await }
            .unwrap();
        assert!(
            soon(join_all(waiters)).await.into_iter().flat_map(Result::unwrap).all(|it| it.is_ok())
        );
        lockstorm_testbed::eventually("all unsubscribe", || {
            server.ask::<Vec<String>>("PUBSUB CHANNELS").is_empty()
        })
        .await;
    }
    latch.try_set_count(1).await.unwrap();
    assert!(!latch.wait_timeout(BRIEFLY).await.unwrap());
}

#[tokio::test]
async fn a_count_down_is_never_sent_twice() {
    let server = Server::start();
    let proxy = Proxy::to(&server).await;
    let latch = connect(proxy.url()).await.count_down_latch("l");
    latch.try_set_count(3).await.unwrap();
    proxy.lose_next_reply();
    assert_eq!(kind_of(latch.count_down().await), ErrorKind::UnknownOutcome);
    assert_eq!(latch.count().await.unwrap(), 2);
}

#[tokio::test]
async fn on_cluster_a_latch_whose_channel_lands_elsewhere_is_polled() {
    let cluster = Cluster::start().await;
    let client = on_cluster(&cluster).poll_interval(BRIEFLY).connect().await.unwrap();
    for latch in ["l", "{l}:1", "{a}:2"].map(|name| client.count_down_latch(name)) {
        assert!(latch.try_set_count(1).await.unwrap());
        soon(async { tokio::try_join!(latch.wait(), latch.count_down()) }).await.unwrap();
    }
}
