//! Acquires and releases that are ready together share a script call, but not each other's fate.

use futures_util::future::join_all;
use lockstorm_locks::{Client, ClientBuilder, ErrorKind, Guard, Lock, Result};
use lockstorm_testbed::{Cluster, Proxy, Server, Way, eventually, soon};

use crate::support::*;

fn names(prefix: &str, count: usize) -> Vec<String> {
    Vec::from_iter((0..count).map(|number| format!("{prefix}{number}")))
}

fn locks(client: &Client, names: &[String]) -> Vec<Lock> {
    Vec::from_iter(names.iter().map(|name| client.lock(name)))
}

/// The first finds the connection idle, and so goes alone.
async fn try_together(locks: &[Lock]) -> Vec<Result<Guard>> {
    soon(join_all(locks.iter().map(Lock::try_acquire))).await
}

async fn take_together(locks: &[Lock]) -> Vec<Guard> {
    Vec::from_iter(try_together(locks).await.into_iter().map(Result::unwrap))
}

async fn release_together(guards: impl IntoIterator<Item = Guard>) -> Vec<Option<ErrorKind>> {
    failures(&soon(join_all(guards.into_iter().map(Guard::release))).await)
}

fn failures<T>(results: &[Result<T>]) -> Vec<Option<ErrorKind>> {
    Vec::from_iter(results.iter().map(|result| result.as_ref().err().map(|error| error.kind())))
}

#[tokio::test]
async fn locks_that_are_ready_together_take_one_script_each_way() {
    let (server, client) = server_and_client().await;
    server.reset_counts();
    let guards = take_together(&locks(&client, &names("a", 12))).await;
    assert_eq!((server.scripts_run(), server.lock_keys().len()), (2, 12));
    for name in names("a", 12) {
        assert!(server.ask::<i64>(&format!("PTTL {name}")) > 3_000_000);
        assert_eq!(server.ask::<Vec<u32>>(&format!("HVALS {name}")), [1]);
    }
    assert_eq!(release_together(guards).await, [None; 12]);
    assert_eq!((server.scripts_run(), server.lock_keys().len()), (4, 0));
}

#[tokio::test]
async fn a_batch_is_bounded_in_calls_and_in_bytes() {
    let (server, client) = server_and_client().await;
    server.run("CONFIG SET slowlog-log-slower-than 0 slowlog-max-len 10000");
    let _short = take_together(&locks(&client, &names("a", 200))).await;
    let most_keys = || {
        let log: Vec<(u64, u64, u64, Vec<String>, String, String)> = server.ask("SLOWLOG GET -1");
        let scripts = log.iter().filter(|entry| entry.3[0].starts_with("EVAL"));
        scripts.map(|entry| entry.3[2].parse::<usize>().unwrap()).max()
    };
    // Each lock has a latch key too.
    assert_eq!(most_keys(), Some(2 * 16));
    server.run("SLOWLOG RESET");
    let _long = take_together(&locks(&client, &names(&"b".repeat(10_000), 20))).await;
    assert_eq!(most_keys(), Some(2 * 2));
}

#[tokio::test]
async fn one_lock_that_a_batch_asks_for_twice_is_granted_once() {
    let (server, client) = server_and_client().await;
    for fence in [|lock| lock, Lock::fenced] {
        let results =
            try_together(&["first", "a", "b", "a"].map(|it| fence(client.lock(it)))).await;
        assert_eq!(failures(&results), [None, None, None, Some(ErrorKind::Busy)]);
        assert_eq!(server.ask::<u32>("HLEN a"), 1);
        release_together(results.into_iter().flatten()).await;
    }
}

#[tokio::test]
async fn each_lock_of_a_batch_keeps_its_own_lease_and_token() {
    let (server, client) = server_and_client().await;
    server.run("MSET redisson_lock_token:{a} 10 redisson_lock_token:{b} 9007199254740993");
    let guards = take_together(&[
        client.lock("first"),
        client.lock("a").fenced(),
        client.lock("plain"),
        client.lock("b").fenced(),
        client.lock("long").lease(HOUR * 5),
    ])
    .await;
    let tokens = Vec::from_iter(guards.iter().map(Guard::token));
    assert_eq!(tokens, [None, Some(11), None, Some(9_007_199_254_740_994), None]);
    let hours = |name| (server.ask::<u64>(&format!("TTL {name}")) + 600) / 3600;
    assert_eq!(["a", "plain", "b", "long"].map(hours), [1, 1, 1, 5]);
}

#[tokio::test]
async fn a_bad_key_fails_only_its_own_caller() {
    let (server, client) = server_and_client().await;
    let _held = connect(server.url()).await.lock("taken").acquire().await.unwrap();
    server.run("MSET string 1 redisson_lock_token:{spoilt} x");
    let all = ["first", "a", "string", "taken", "spoilt", "b"];
    let results = try_together(&all.map(|name| client.lock(name).fenced())).await;
    let (refused, busy) = (Some(ErrorKind::Refused), Some(ErrorKind::Busy));
    assert_eq!(failures(&results), [None, None, refused, busy, refused, None]);
    assert_eq!(server.lock_keys(), ["a", "b", "first", "string", "taken"]);

    let guards = take_together(&locks(&client, &names("c", 5))).await;
    server.run("SET c1 1");
    server.run("DEL c3");
    assert_eq!(release_together(guards).await, [None, refused, None, Some(ErrorKind::Lost), None]);
}

#[tokio::test]
async fn a_forbidden_key_fails_only_its_own_caller() {
    let (server, client) = server_and_client().await;
    // Redis refuses a whole script that names `secret`, but of `kept` only the release.
    let rules = ["ACL", "SETUSER", "default", "resetkeys", "~a*", "~redisson_*"];
    server
        .try_ask::<()>(
            &[&rules[..], &["(~kept +@all -hdel)", "(~a* ~kept ~redisson_* +@scripting)"]].concat(),
        )
        .unwrap();
    for bad in ["secret", "kept"] {
        let results = try_together(&["a0", "a1", bad, "a2"].map(|name| client.lock(name))).await;
        assert_eq!(failures(&results), [None, None, Some(ErrorKind::Forbidden), None], "{bad}");
        assert_eq!(server.ask::<u32>("DBSIZE"), 3);
        assert_eq!(release_together(results.into_iter().flatten()).await, [None; 3]);
    }
}

#[tokio::test]
async fn a_cancelled_caller_leaves_the_rest_of_its_batch_alone() {
    let server = Server::start();
    let proxy = Proxy::to(&server).await;
    let client = connect(proxy.url()).await;
    proxy.hold(Way::Replies);
    let mut waiters = ["first", "a", "b", "c"].map(|it| Some(spawn_acquire(client.lock(it))));
    eventually("all are granted", || server.lock_keys().len() == 4).await;
    waiters[1].take().unwrap().abort();
    proxy.heal();
    let _guards = join_all(waiters.into_iter().flatten().map(granted)).await;
    eventually("only its key goes", || server.lock_keys() == ["b", "c", "first"]).await;
}

#[tokio::test]
async fn a_caller_that_is_not_polled_holds_up_nobody() {
    let (_server, client) = server_and_client().await;
    let stalled = locks(&client, &names("a", 2));
    let mut stalled = Box::pin(join_all(stalled.iter().map(Lock::try_acquire)));
    assert!(futures_util::FutureExt::now_or_never(&mut stalled).is_none());
    drop(take_together(&locks(&client, &names("b", 2))).await);
}

#[tokio::test]
async fn a_batch_whose_reply_is_lost_counts_each_lock_and_token_once() {
    let server = Server::start();
    let proxy = Proxy::to(&server).await;
    let client = connect(proxy.url()).await;
    proxy.hold(Way::Replies);
    let waiters = ["first", "a", "b", "c"].map(|it| spawn_acquire(client.lock(it).fenced()));
    eventually("all are granted", || server.lock_keys().len() == 4).await;
    proxy.reset();
    proxy.heal();
    let guards = join_all(waiters.map(granted)).await;
    assert_eq!(Vec::from_iter(guards.iter().map(Guard::token)), [Some(1); 4]);
    assert_eq!(server.ask::<Vec<u32>>("HVALS b"), [1]);
    assert_eq!(release_together(guards).await, [None; 4]);
    assert_eq!(server.ask::<u32>("EXISTS first a b c"), 0);
}

#[tokio::test]
async fn a_release_is_not_repeated_because_the_acquire_beside_it_lacks_its_script() {
    let (server, client) = server_and_client().await;
    let guards = take_together(&locks(&client, &names("a", 4))).await;
    let mut guards = guards.into_iter();
    guards.next().unwrap().release().await.unwrap();
    server.run("SCRIPT FLUSH");
    guards.next().unwrap().release().await.unwrap();
    let others = locks(&client, &names("b", 2));
    let (released, taken) = tokio::join!(release_together(guards), try_together(&others));
    assert_eq!((released, failures(&taken)), (vec![None; 2], vec![None; 2]));
}

#[tokio::test]
async fn a_batch_of_releases_wakes_each_locks_own_waiter() {
    let (server, client) = server_and_client().await;
    let (other, mut waiters) = (connect(server.url()).await, Vec::new());
    let guards = take_together(&locks(&client, &names("a", 4))).await;
    for lock in locks(&other, &names("a", 4)) {
        waiters.push(parked(&server, lock).await);
    }
    assert_eq!(release_together(guards).await, [None; 4]);
    drop(join_all(waiters.into_iter().map(granted)).await);
}

#[tokio::test]
async fn a_cluster_batches_by_slot() {
    let cluster = Cluster::start().await;
    let client = connect(ClientBuilder::cluster([cluster.low.url()])).await;
    client.lock("b").acquire().await.unwrap().release().await.unwrap();
    cluster.low.reset_counts();
    let all = [names("{b}", 8), names("{c}", 8)].concat();
    let guards = take_together(&locks(&client, &all)).await;
    assert_eq!(release_together(guards).await, [None; 16]);
    assert_eq!(cluster.low.errors("CROSSSLOT"), 0);
    assert!(cluster.low.scripts_run() <= 6, "{}", cluster.low.scripts_run());
}
