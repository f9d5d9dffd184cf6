//! Drops every future at each of its await points in turn.

use std::future::poll_fn;
use std::pin::pin;
use std::task::Poll;

use lockstorm_locks::{Lock, RedLock};
use lockstorm_testbed::{Proxy, Server, Way, eventually};

use crate::support::*;

/// Drops `future` once it has been polled `polls` times, or has gone to sleep. Returns true if it
/// was the limit on polls that stopped it.
async fn cancel_after(polls: usize, future: impl Future) -> bool {
    let (mut future, mut remaining) = (pin!(future), polls);
    let limited = poll_fn(|context| match remaining.checked_sub(1) {
        None => Poll::Ready(true),
        Some(less) => {
            remaining = less;
            let finished = future.as_mut().poll(context).is_ready();
            if finished || less == 0 { Poll::Ready(!finished) } else { Poll::Pending }
        }
    });
    tokio::time::timeout(BRIEFLY, limited).await.unwrap_or(false)
}

/// Runs `scenario` on each kind of lock with a growing number of polls, and checks Redis each time.
async fn at_every_point(rival: bool, scenario: impl AsyncFn(&Lock, usize) -> bool) {
    let servers = [(); 3].map(|()| Server::start());
    for server in servers.iter().filter(|_| rival) {
        server.run("HSET b rival:1 1");
    }
    for kind in 0..4 {
        for polls in 0..40 {
            let client = connect(servers[0].url()).await;
            let redlock =
                RedLock::connect(servers.iter().map(|server| quiet(server.url()))).await.unwrap();
            let multi = Lock::multi([client.lock("a"), client.fair_lock("b"), redlock.lock("c")]);
            let lock =
                [client.lock("b"), client.fair_lock("b"), redlock.lock("b"), multi][kind].clone();
            let was_cut = scenario(&lock.fenced(), polls).await;
            tokio::join!(client.shutdown(), redlock.shutdown());
            for server in &servers {
                assert_eq!(
                    server.lock_keys(),
                    Vec::from_iter(rival.then_some("b")),
                    "kind {kind}, {polls} polls"
                );
            }
            if !was_cut {
                break;
            }
        }
    }
}

#[tokio::test]
async fn a_cancelled_acquire_leaves_nothing() {
    at_every_point(false, async |lock, polls| cancel_after(polls, lock.acquire()).await).await;
}

#[tokio::test]
async fn a_cancelled_wait_leaves_nothing() {
    at_every_point(true, async |lock, polls| cancel_after(polls, lock.acquire()).await).await;
}

#[tokio::test]
async fn a_cancelled_release_still_releases() {
    at_every_point(false, async |lock, polls| {
        cancel_after(polls, lock.acquire().await.unwrap().release()).await
    })
    .await;
}

#[tokio::test]
async fn a_cancelled_reentry_adds_no_depth() {
    at_every_point(false, async |lock, polls| {
        let guard = lock.acquire().await.unwrap();
        let was_cut = cancel_after(polls, guard.reenter()).await;
        assert_eq!(guard.hold_count(), 1);
        was_cut
    })
    .await;
}

#[tokio::test]
async fn an_acquire_cancelled_after_redis_granted_it_is_undone() {
    let (first, second) = (Server::start(), Server::start());
    let proxy = Proxy::to(&second).await;
    let lock =
        Lock::multi([connect(first.url()).await.lock("a"), connect(proxy.url()).await.lock("b")]);
    proxy.hold(Way::Replies);
    let waiter = spawn_acquire(lock);
    eventually("both members are taken", || {
        first.lock_keys() == ["a"] && second.lock_keys() == ["b"]
    })
    .await;
    waiter.abort();
    eventually("the first is freed", || first.lock_keys().is_empty()).await;
    proxy.heal();
    eventually("the second is freed", || second.lock_keys().is_empty()).await;
}
