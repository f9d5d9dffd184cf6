//! The watchdog, the local deadline and the loss signal.

use std::future::pending;
use std::time::{Duration, Instant};

use futures_util::future::try_join_all;
use lockstorm_locks::{ErrorKind, Lock, Loss};
use lockstorm_testbed::{Proxy, Server, Way, eventually, soon};

use crate::support::*;

#[tokio::test]
async fn renewal_lasts_as_long_as_any_guard_and_no_longer() {
    let server = Server::start();
    let client = connect(server.url()).await;
    let lock = client.lock("a").lease(SHORT_LEASE);
    // Earlier acquires of the name, finished or cancelled, must not stop a later hold's renewal.
    for _ in 0..200 {
        let guard = lock.acquire().await.unwrap();
        drop(guard.reenter().await.unwrap());
        guard.release().await.unwrap();
    }
    let outer = lock.acquire().await.unwrap();
    let inner = outer.reenter().await.unwrap();
    outer.release().await.unwrap();
    outlive_lease(&inner, SHORT_LEASE * 2).await;
    assert_eq!(server.lock_keys(), ["a"]);

    inner.release().await.unwrap();
    let scripts = server.scripts_run();
    let timer = client.lock("timer").fixed_lease(SHORT_LEASE).acquire().await.unwrap();
    assert_eq!(timer.lost().await, Loss::Expired);
    assert_eq!(
        server.scripts_run(),
        scripts + 1,
        "neither a released nor a fixed lease is renewed"
    );
}

#[tokio::test]
async fn a_task_that_is_aborted_or_panics_frees_its_lock() {
    let server = Server::start();
    let lock = connect(server.url()).await.lock("a");
    for panics in [false, true] {
        let guard = soon(lock.acquire()).await.unwrap();
        let task = tokio::spawn(async move {
            let _guard = guard;
            assert!(!panics, "on purpose");
            pending::<()>().await;
        });
        tokio::task::yield_now().await;
        task.abort();
        eventually("the lock is freed", || server.lock_keys().is_empty()).await;
    }
}

#[tokio::test]
async fn a_holder_that_is_cut_off_knows_before_anyone_else_enters_and_is_not_revived() {
    let server = Server::start();
    let proxy = Proxy::to(&server).await;
    let lock = connect(proxy.url()).await.lock("a").lease(SHORT_LEASE);
    let guard = lock.acquire().await.unwrap();
    proxy.hold(Way::Replies);
    // Renewals still reach Redis, but the holder cannot know that.
    let successor = soon(connect(server.url()).await.lock("a").acquire()).await.unwrap();
    assert!(guard.is_lost() && guard.valid_until() < Instant::now());
    proxy.heal();
    successor.release().await.unwrap();

    let next = lock.acquire().await.unwrap();
    outlive_lease(&next, SHORT_LEASE).await;
    assert_eq!(guard.lost().await, Loss::Expired);
}

#[tokio::test]
async fn a_renewal_is_retried_until_it_gets_through() {
    let server = Server::start();
    let guard =
        connect(server.url()).await.lock("a").lease(SHORT_LEASE * 3).acquire().await.unwrap();
    server.run("CONFIG SET min-replicas-to-write 1");
    eventually("three renewals fail", || server.errors("NOREPLICAS") >= 3).await;
    server.run("CONFIG SET min-replicas-to-write 0");
    soon(guard.renewed_past(guard.valid_until())).await.unwrap();
}

#[tokio::test]
async fn a_vanished_key_is_reported_before_the_deadline_and_later_holds_are_renewed() {
    let mut server = Server::start();
    let lock = connect(server.url()).await.lock("a").lease(SHORT_LEASE * 2);
    for by_eviction in [false, true] {
        let guard = lock.acquire().await.unwrap();
        soon(guard.renewed_past(guard.valid_until())).await.unwrap();
        if by_eviction {
            server.run("CONFIG SET maxmemory-policy volatile-lru maxmemory 1");
        } else {
            server.restart();
        }
        assert_eq!(soon(guard.lost()).await, Loss::Vanished);
        assert_eq!(kind_of(guard.release().await), ErrorKind::Lost);
    }
}

#[tokio::test]
async fn work_is_dropped_at_a_loss_and_never_resumed_after_a_pause() {
    let server = Server::start();
    let lock = connect(server.url()).await.lock("a").lease(SHORT_LEASE);
    let guard = lock.acquire().await.unwrap();
    assert_eq!(guard.run(async { 7 }).await.unwrap(), 7);
    server.run("DEL a");
    assert_eq!(kind_of(soon(guard.run(pending::<()>())).await), ErrorKind::Lost);

    let guard = lock.acquire().await.unwrap();
    let paused_work = async {
        // This blocks the runtime's only thread, and so the watchdog too.
        std::thread::sleep(SHORT_LEASE);
        tokio::task::yield_now().await;
        panic!("the work went on");
    };
    assert_eq!(kind_of::<()>(guard.run(paused_work).await), ErrorKind::Lost);
    assert_eq!(guard.lost().await, Loss::Expired);
}

#[tokio::test]
async fn a_maximum_hold_ends_hung_work() {
    let server = Server::start();
    let lock = connect(server.url()).await.lock("a").lease(SHORT_LEASE).max_hold(SHORT_LEASE * 2);
    let began = Instant::now();
    let guard = lock.acquire().await.unwrap();
    assert_eq!(soon(guard.lost()).await, Loss::HeldTooLong);
    assert!(began.elapsed() >= SHORT_LEASE * 2);
    eventually("the key expires under the live guard", || server.lock_keys().is_empty()).await;
}

#[tokio::test]
async fn renewals_share_round_trips() {
    let server = Server::start();
    let client = connect(server.url()).await;
    let locks: Vec<Lock> = (0..1000)
        .map(|index| client.lock(index.to_string()).lease(Duration::from_secs(6)))
        .collect();
    let guards = try_join_all(locks.iter().map(Lock::acquire)).await.unwrap();
    let reads = || server.info("total_reads_processed").parse::<u64>().unwrap();
    let before = reads();
    try_join_all(guards.iter().map(|guard| guard.renewed_past(guard.valid_until()))).await.unwrap();
    assert!(reads() - before < 500, "{} reads for 1000 or more renewals", reads() - before);
}

#[tokio::test]
async fn a_release_after_a_restart_reports_the_loss_without_waiting_for_a_renewal() {
    let mut server = Server::start();
    let guard = connect(server.url()).await.lock("a").acquire().await.unwrap();
    server.restart();
    let _successor = connect(server.url()).await.lock("a").acquire().await.unwrap();
    assert_eq!(kind_of(guard.release().await), ErrorKind::Lost);
}

#[tokio::test]
async fn another_task_can_watch_for_the_end_of_a_hold() {
    let server = Server::start();
    let guard = connect(server.url()).await.lock("a").acquire().await.unwrap();
    let watcher = tokio::spawn(guard.lost());
    guard.reenter().await.unwrap().release().await.unwrap();
    assert!(!watcher.is_finished());
    guard.release().await.unwrap();
    assert_eq!(soon(watcher).await.unwrap(), Loss::Released);
}

#[tokio::test]
async fn work_that_finishes_late_keeps_its_output_and_the_release_tells() {
    let server = Server::start();
    let guard =
        connect(server.url()).await.lock("a").fixed_lease(SHORT_LEASE).acquire().await.unwrap();
    guard.run(async { std::thread::sleep(SHORT_LEASE) }).await.unwrap();
    assert_eq!(kind_of(guard.release().await), ErrorKind::Lost);
}
