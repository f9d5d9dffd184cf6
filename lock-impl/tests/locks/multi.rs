//! MultiLock.

use std::time::Duration;

use futures_util::future::join_all;
use lockstorm_locks::{ErrorKind, Lock, Loss};
use lockstorm_testbed::{Proxy, Server, Way, eventually, soon};

use crate::support::*;

async fn across(servers: &[Server], names: &[&str]) -> Lock {
    let clients = join_all(servers.iter().map(|server| connect(server.url()))).await;
    Lock::multi(clients.iter().zip(names).map(|(client, name)| client.lock(name)))
}

#[tokio::test]
async fn members_on_three_servers_are_held_and_freed_together() {
    let servers = [(); 3].map(|()| Server::start());
    let (lock, rival) =
        (across(&servers, &["a", "b", "c"]).await, across(&servers, &["a", "b", "c"]).await);
    let guard = lock.clone().fixed_lease(HOUR * 2).try_acquire().await.unwrap();
    for (server, name) in servers.iter().zip(["a", "b", "c"]) {
        assert!(
            server.ask::<i64>(&format!("PTTL {name}")) > 3_600_000,
            "a single try keeps the lease"
        );
        assert_eq!(kind_of(rival.try_acquire().await), ErrorKind::Busy);
    }
    let waiter = parked(&servers[0], rival).await;
    guard.release().await.unwrap();
    granted(waiter).await.release().await.unwrap();
    assert!(!lock.is_locked().await.unwrap());
}

#[tokio::test]
async fn of_ten_simultaneous_tries_exactly_one_wins() {
    let server = Server::start();
    let clients = join_all((0..10).map(|_| connect(server.url()))).await;
    let mut names = ["a", "b", "c"];
    let locks = clients.iter().map(|client| {
        names.rotate_left(1);
        Lock::multi(names.map(|name| client.lock(name)))
    });
    let results = join_all(locks.map(async |lock| lock.try_acquire().await)).await;
    assert_eq!(results.iter().filter(|result| result.is_ok()).count(), 1);
}

#[tokio::test]
async fn a_blocked_multilock_holds_nothing_while_it_waits() {
    let server = Server::start();
    let client = connect(server.url()).await;
    let obstacle = client.lock("b").acquire().await.unwrap();
    let lock = Lock::multi([client.lock("a"), client.lock("b"), client.lock("c")]);
    assert_eq!(kind_of(lock.try_acquire().await), ErrorKind::Busy);
    let waiter = parked(&server, lock).await;
    // This plays a peer with the opposite order, which holds `b` and wants `a`.
    soon(client.lock("a").acquire()).await.unwrap().release().await.unwrap();
    obstacle.release().await.unwrap();
    let _guard = granted(waiter).await;
    assert_eq!(server.lock_keys(), ["a", "b", "c"]);
}

#[tokio::test]
async fn behind_a_long_hold_further_callers_leave_the_other_members_alone() {
    let server = Server::start();
    let client = connect(server.url()).await;
    let obstacle = client.lock("b").fixed_lease(HOUR / 2).acquire().await.unwrap();
    assert_eq!(kind_of(client.lock("b").try_acquire().await), ErrorKind::Busy);
    let lock = Lock::multi([client.lock("a"), client.lock("b")]).fenced();
    assert_eq!(kind_of(lock.acquire_timeout(BRIEFLY).await), ErrorKind::Busy);
    obstacle.release().await.unwrap();
    assert_eq!(soon(lock.acquire()).await.unwrap().token_for("a"), Some(1));
}

#[tokio::test]
async fn a_caller_that_is_waiting_already_moves_over_to_a_long_hold() {
    let server = Server::start();
    let client = connect(server.url()).await;
    // A hold's age is estimated from the client's lease, so `a` seems new and `b` seems old.
    let new = client.lock("a").fixed_lease(HOUR * 2).acquire().await.unwrap();
    let old = client.lock("b").fixed_lease(HOUR / 2).acquire().await.unwrap();
    let waiter = parked(&server, Lock::multi([client.lock("a"), client.lock("b")])).await;
    assert_eq!(kind_of(client.lock("b").try_acquire().await), ErrorKind::Busy);
    let waits_for_b = || server.channels().iter().any(|channel| channel.ends_with("{b}"));
    eventually("the caller waits for b", waits_for_b).await;
    new.release().await.unwrap();
    old.release().await.unwrap();
    granted(waiter).await.release().await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn opposing_orders_and_mixed_kinds_neither_deadlock_nor_overlap() {
    let server = Server::start();
    let mut locks = Vec::new();
    for index in 0..8 {
        let client = connect(server.url()).await;
        let mut members = [client.lock("a"), client.fair_lock("b"), client.lock("c")];
        members.rotate_left(index % 3);
        locks.extend([Lock::multi(members), client.lock("a")]);
    }
    assert_exclusive(locks, 10).await;
}

#[tokio::test]
async fn the_shutdown_of_any_members_client_sees_a_dropped_guard_released() {
    let (first, second) = (Server::start(), Server::start());
    let (home, other) = (connect(first.url()).await, connect(second.url()).await);
    drop(Lock::multi([home.lock("a"), other.lock("b")]).acquire().await.unwrap());
    other.shutdown().await;
    assert_eq!(second.lock_keys(), [""; 0]);
}

#[tokio::test]
async fn a_member_listed_twice_is_taken_once() {
    let server = Server::start();
    let (first, second) = (connect(server.url()).await, connect(server.url()).await);
    let guard =
        Lock::multi([first.lock("a"), second.lock("a").fenced()]).try_acquire().await.unwrap();
    assert_eq!(guard.token(), Some(1));
}

#[tokio::test]
async fn several_names_have_a_token_each_and_none_in_common() {
    let server = Server::start();
    server.run("SET redisson_lock_token:{b} 40");
    let client = connect(server.url()).await;
    let guard = Lock::multi([client.lock("b"), client.lock("a")]).fenced().acquire().await.unwrap();
    assert_eq!(
        [guard.token(), guard.token_for("a"), guard.token_for("b")],
        [None, Some(1), Some(41)]
    );
}

#[tokio::test]
async fn one_names_token_survives_a_server_that_forgets() {
    let mut servers = [(); 2].map(|()| Server::start());
    servers[1].run("SET redisson_lock_token:{a} 40");
    let lock = across(&servers, &["a", "a"]).await.fenced();
    let guard = lock.acquire().await.unwrap();
    assert_eq!(guard.token(), Some(41));
    guard.release().await.unwrap();
    servers[1].restart();
    assert_eq!(lock.acquire().await.unwrap().token_for("a"), Some(42));
}

#[tokio::test]
async fn losing_one_member_loses_the_lock_and_the_rest_are_still_released() {
    let mut servers = [(); 3].map(|()| Server::start());
    let lock = across(&servers, &["a", "b", "c"]).await;
    let guard = lock.clone().lease(SHORT_LEASE).acquire().await.unwrap();
    outlive_lease(&guard, SHORT_LEASE).await;
    servers[1].run("DEL b");
    assert_eq!(soon(guard.lost()).await, Loss::Vanished);
    drop(guard);

    let guard = soon(lock.acquire()).await.unwrap();
    servers[0].stop();
    assert!(guard.release().await.is_err());
    assert_eq!([servers[1].lock_keys(), servers[2].lock_keys()], [NOTHING; 2]);
}

#[tokio::test]
async fn a_member_that_expired_while_the_next_was_slow_spoils_the_set() {
    let (fast, slow) = (Server::start(), Server::start());
    let proxy = Proxy::to(&slow).await;
    let brief = connect(fast.url()).await.lock("a").fixed_lease(Duration::from_secs(1));
    let lock = Lock::multi([brief, connect(proxy.url()).await.lock("b")]);
    proxy.hold(Way::Replies);
    let delay = async {
        eventually("the first member expires", || proxy.held() == 1 && fast.lock_keys().is_empty())
            .await;
        proxy.heal();
    };
    assert_eq!(kind_of(tokio::join!(lock.try_acquire(), delay).0), ErrorKind::Unreachable);
    eventually("the second member is freed", || slow.lock_keys().is_empty()).await;
}
