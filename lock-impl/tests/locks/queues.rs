//! The queue, and the delayed queue in front of it.

use std::time::Duration;

use futures_util::future::join_all;
use lockstorm_locks::ErrorKind;
use lockstorm_testbed::{Cluster, Proxy, Server, Way, eventually, soon};

use crate::failover::on_cluster;
use crate::support::*;

#[tokio::test]
async fn a_taker_wakes_for_a_plain_push_and_each_item_goes_to_one() {
    let (server, client) = server_and_client().await;
    let queue = client.queue::<i64>("q");
    assert_eq!(queue.take_timeout(BRIEFLY).await.unwrap(), None);
    let mut takers = Vec::new();
    for _ in 0..3 {
        let own = connect(server.url()).await.queue::<i64>("q");
        takers.push(tokio::spawn(async move { join_all([own.take(), own.take()]).await }));
    }
    eventually("one taker of each client blocks", || server.info("blocked_clients") == "3").await;
    server.run("RPUSH q 1 2 3 4 5 6 7");
    let taken =
        soon(join_all(takers)).await.into_iter().flat_map(Result::unwrap).map(Result::unwrap);
    assert!(std::collections::BTreeSet::from_iter(taken).into_iter().eq(1..=6));
    queue.push(8).await.unwrap();
    assert_eq!(
        (queue.peek().await.unwrap(), server.ask::<Vec<i64>>("LRANGE q 0 -1")),
        (Some(7), vec![7, 8])
    );
}

#[tokio::test]
async fn a_taker_that_gives_up_loses_no_item() {
    let server = Server::start();
    let proxy = Proxy::to(&server).await;
    let client = connect(proxy.url()).await;
    let (queue, stored) =
        (client.queue::<String>("q"), || server.ask::<Vec<String>>("LRANGE q 0 -1"));
    tokio::select! {
        item = queue.take() => panic!("took {item:?}"),
        () = eventually("it blocks", || server.info("blocked_clients") == "1") => {}
    }
    server.run("RPUSH q first second");
    proxy.hold_from(Way::Requests, "first");
    let popped = async {
        eventually("the pop is on its way", || proxy.held() > 0).await;
    };
    tokio::select! {
        item = queue.take() => panic!("took {item:?}"),
        () = popped => proxy.heal(),
    }
    client.shutdown().await;
    assert_eq!(
        (stored(), server.info("cmdstat_lpop").starts_with("calls=1,")),
        (vec!["first".into(), "second".into()], true)
    );
}

#[tokio::test]
async fn a_delayed_item_waits_in_redissons_two_structures() {
    let (server, client) = server_and_client().await;
    let delayed = client.delayed_queue::<String>("q");
    let before = server_time(&server);
    delayed.push("late", HOUR).await.unwrap();
    let [(entry, due)]: [(Vec<u8>, u64); 1] = server
        .ask::<Vec<_>>("ZRANGE redisson_delay_queue_timeout:{q} 0 -1 WITHSCORES")
        .try_into()
        .unwrap();
    assert!((before + 3_600_000..=server_time(&server) + 3_600_001).contains(&due));
    assert_eq!(
        (entry[0], &entry[9..17], &entry[17..]),
        (8, &4_u64.to_le_bytes()[..], &b"late"[..])
    );
    assert_eq!(server.ask::<Vec<Vec<u8>>>("LRANGE redisson_delay_queue:{q} 0 -1"), [entry]);
    assert_eq!(
        (delayed.pending().await.unwrap(), client.queue::<String>("q").pop().await.unwrap()),
        (1, None)
    );
    assert_eq!(kind_of(delayed.push("never", Duration::MAX).await), ErrorKind::InvalidInput);
}

#[tokio::test]
async fn another_mover_delivers_once_and_not_early_what_a_dead_one_left() {
    let (server, client) = server_and_client().await;
    let channel = || server.ask::<Vec<String>>("PUBSUB CHANNELS");
    let survivors =
        [client.delayed_queue::<i64>("q"), connect(server.url()).await.delayed_queue("q")];
    eventually("a mover listens", || channel() == ["redisson_delay_queue_channel:{q}"]).await;
    let (doomed, began) = (connect(server.url()).await, std::time::Instant::now());
    for item in 0..150 {
        doomed.delayed_queue::<i64>("q").push(item, SHORT_LEASE / 2).await.unwrap();
    }
    drop(doomed);
    let first = soon(client.queue::<i64>("q").take()).await.unwrap();
    assert!(began.elapsed() >= SHORT_LEASE / 2);
    eventually("all are moved", || server.lock_keys() == ["q"]).await;
    let mut items = [vec![first], server.ask("LRANGE q 0 -1")].concat();
    items.sort();
    assert!(items.into_iter().eq(0..150));
    drop(survivors);
    eventually("the movers stop", || channel().is_empty()).await;
}

#[tokio::test]
async fn both_queues_work_on_cluster() {
    let cluster = Cluster::start().await;
    let client = on_cluster(&cluster).connect().await.unwrap();
    for name in ["a", "b"] {
        let delayed = client.delayed_queue::<i64>(name);
        delayed.push(1, BRIEFLY).await.unwrap();
        assert_eq!(soon(client.queue::<i64>(name).take()).await.unwrap(), 1);
    }
}
