//! A fair lock's queue when it is shared with Redisson, whose side is played by its commands.

use std::time::Duration;

use lockstorm_locks::{Client, Guard, Result};
use lockstorm_testbed::{Proxy, Server, eventually};
use tokio::task::JoinHandle;

use crate::fair::{enqueue, queue};
use crate::support::*;

const QUEUE: &str = "redisson_lock_queue:{a}";
const TIMEOUTS: &str = "redisson_lock_timeout:{a}";
const DEFAULT_WAIT: i64 = 300_000;
const LEASE: i64 = 30_000;

/// One Java thread. Its steps are not atomic, so the Rust waiters must be asleep meanwhile.
struct Java<'a> {
    server: &'a Server,
    owner: String,
    wait: i64,
}

impl<'a> Java<'a> {
    /// Calls `lock`, or `tryLock` with `wait`, on a lock that is taken.
    fn queues(server: &'a Server, thread: usize, wait: i64) -> Self {
        let owner = format!("8743c9c0-0795-4907-87fd-6c719a6b4586:{thread}");
        let java = Self { server, owner, wait };
        java.evict();
        let base = match queue(server).last() {
            Some(last) => timeout_of(server, last),
            None => now(server) + server.ask::<i64>("PTTL a"),
        };
        server.run(&format!("ZADD {TIMEOUTS} {} {}", base + wait, java.owner));
        server.run(&format!("RPUSH {QUEUE} {}", java.owner));
        java
    }

    fn evict(&self) {
        for waiter in queue(self.server) {
            if timeout_of(self.server, &waiter) > now(self.server) {
                break;
            }
            self.remove(&waiter);
        }
    }

    fn remove(&self, waiter: &str) {
        self.server.run(&format!("LREM {QUEUE} 0 {waiter}"));
        self.server.run(&format!("ZREM {TIMEOUTS} {waiter}"));
    }

    fn leave_queue(&self) {
        for behind in queue(self.server).iter().skip_while(|it| **it != self.owner).skip(1) {
            self.server.run(&format!("ZINCRBY {TIMEOUTS} {} {behind}", -self.wait));
        }
        self.remove(&self.owner);
    }

    fn locks_and_unlocks(&self) {
        self.evict();
        assert!(!self.server.ask::<bool>("EXISTS a"));
        assert_eq!(queue(self.server).first(), Some(&self.owner), "it has lost its place");
        self.server.run(&format!("HSET a {} 1", self.owner));
        self.leave_queue();
        self.evict();
        self.server.run("DEL a");
        if let Some(next) = queue(self.server).first() {
            self.server.run(&format!("PUBLISH {} 0", channel_of(next)));
        }
    }
}

fn channel_of(waiter: &str) -> String {
    format!("redisson_lock__channel:{{a}}:{waiter}")
}

fn now(server: &Server) -> i64 {
    server_time(server) as i64
}

fn timeout_of(server: &Server, waiter: &str) -> i64 {
    server.ask(&format!("ZSCORE {TIMEOUTS} {waiter}"))
}

/// Its waiters first renew their places after 20 s.
async fn rust_client(url: String) -> Client {
    let builder = quiet(url).waiter_timeout(Duration::from_secs(60));
    builder.lease(Duration::from_millis(LEASE as u64)).connect().await.unwrap()
}

enum Waiter<'a> {
    Java(Java<'a>),
    Rust(JoinHandle<Result<Guard>>),
}

async fn rust_queues(server: &Server, client: &Client) -> JoinHandle<Result<Guard>> {
    let scripts = server.scripts_run();
    let waiter = enqueue(server, client.fair_lock("a")).await;
    eventually("it sleeps", || server.scripts_run() >= scripts + 2).await;
    waiter
}

#[tokio::test]
async fn java_and_rust_waiters_are_served_in_order_of_arrival() {
    let server = Server::start();
    let client = rust_client(server.url()).await;
    // Java's own timeouts age while it waits, so the Rust waiters may join at any age of theirs.
    let waits = [(DEFAULT_WAIT, 0), (DEFAULT_WAIT, 280_000), (10_000, 0), (3_600_000, 0)];
    for order in ["JJRJ", "RJRJRJ", "JRRJJRJR"] {
        for (wait, age) in waits {
            let holder = client.fair_lock("a").acquire().await.unwrap();
            let mut waiters = Vec::new();
            for (thread, language) in order.chars().enumerate() {
                waiters.push(match language {
                    'J' => Waiter::Java(Java::queues(&server, thread, wait)),
                    _ => Waiter::Rust(rust_queues(&server, &client).await),
                });
                if let [Waiter::Java(first)] = &waiters[..] {
                    server.run(&format!("ZINCRBY {TIMEOUTS} {} {}", -age, first.owner));
                }
            }
            holder.release().await.unwrap();
            for waiter in waiters {
                match waiter {
                    Waiter::Java(java) => java.locks_and_unlocks(),
                    Waiter::Rust(waiter) => granted(waiter).await.release().await.unwrap(),
                }
            }
            assert_eq!(server.lock_keys(), NOTHING, "{order}, {wait}, {age}");
        }
    }
}

#[tokio::test]
async fn a_java_waiter_that_gives_up_costs_nobody_a_place() {
    let server = Server::start();
    let client = rust_client(server.url()).await;
    let holder = client.fair_lock("a").acquire().await.unwrap();
    let quitter = Java::queues(&server, 1, DEFAULT_WAIT);
    let rust = rust_queues(&server, &client).await;
    quitter.leave_queue();
    let last = Java::queues(&server, 2, DEFAULT_WAIT);
    assert_eq!(queue(&server).len(), 2);
    holder.release().await.unwrap();
    granted(rust).await.release().await.unwrap();
    last.locks_and_unlocks();
}

#[tokio::test]
async fn timeouts_do_not_drift_in_a_queue_that_is_never_empty() {
    for wait in [DEFAULT_WAIT, 1000] {
        let server = Server::start();
        let client = rust_client(server.url()).await;
        let mut holder = client.fair_lock("a").acquire().await.unwrap();
        let mut pairs = std::collections::VecDeque::new();
        for thread in 0..30 {
            let java = Java::queues(&server, thread, wait);
            pairs.push_back((java, rust_queues(&server, &client).await));
            if pairs.len() > 2 {
                let (java, rust) = pairs.pop_front().unwrap();
                holder.release().await.unwrap();
                java.locks_and_unlocks();
                holder = granted(rust).await;
            }
        }
        let last = timeout_of(&server, queue(&server).last().unwrap());
        assert!(last < now(&server) + 6 * DEFAULT_WAIT, "{} ms ahead", last - now(&server));
    }
}

#[tokio::test]
async fn a_dead_rust_waiter_behind_java_is_dropped_at_its_true_deadline_and_java_is_woken() {
    let server = Server::start();
    let proxy = Proxy::to(&server).await;
    let lock = connect(server.url()).await.fair_lock("a");
    let holder = lock.acquire().await.unwrap();
    let first = Java::queues(&server, 1, 10_000);
    let doomed = quiet(proxy.url()).waiter_timeout(SHORT_LEASE).connect().await.unwrap();
    let _dead = enqueue(&server, doomed.fair_lock("a")).await;
    proxy.refuse();
    let last = Java::queues(&server, 2, DEFAULT_WAIT);
    let mut connection = server.connect().unwrap();
    let mut messages = connection.as_pubsub();
    let channel = channel_of(&last.owner);
    messages.subscribe(&channel).unwrap();
    holder.release().await.unwrap();
    first.locks_and_unlocks();

    let survivor = spawn_acquire(lock);
    eventually("the dead one is dropped", || queue(&server).first() == Some(&last.owner)).await;
    server.run(&format!("PUBLISH {channel} silence"));
    assert_eq!(messages.get_message().unwrap().get_payload::<String>().unwrap(), "0");
    last.locks_and_unlocks();
    granted(survivor).await.release().await.unwrap();
    assert_eq!(server.lock_keys(), NOTHING);
}

#[tokio::test]
async fn dead_java_waiters_that_inherited_a_padded_timeout_do_not_block_a_free_lock() {
    let server = Server::start();
    let client = rust_client(server.url()).await;
    let holder = client.fair_lock("a").acquire().await.unwrap();
    let first = Java::queues(&server, 1, 1000);
    let rust = rust_queues(&server, &client).await;
    let dead = [2, 3].map(|thread| Java::queues(&server, thread, 1000));
    holder.release().await.unwrap();
    first.locks_and_unlocks();
    granted(rust).await.release().await.unwrap();
    assert!(timeout_of(&server, &dead[0].owner) > now(&server) + DEFAULT_WAIT / 2);

    granted(spawn_acquire(client.fair_lock("a"))).await.release().await.unwrap();
    assert_eq!(server.lock_keys(), NOTHING);
}

#[tokio::test]
async fn a_java_waiter_that_listens_is_woken_and_has_the_waiter_timeout_to_take_a_free_lock() {
    let server = Server::start();
    let client = rust_client(server.url()).await;
    server.run("HSET a other 1");
    server.run(&format!("PEXPIRE a {LEASE}"));
    let java = Java::queues(&server, 1, DEFAULT_WAIT);
    let mut connection = server.connect().unwrap();
    let mut messages = connection.as_pubsub();
    messages.subscribe(channel_of(&java.owner)).unwrap();
    server.run("DEL a");

    let before = now(&server);
    let rust = rust_queues(&server, &client).await;
    let allowed = before + 60_000..=now(&server) + 60_000;
    assert!(allowed.contains(&timeout_of(&server, &java.owner)));
    assert_eq!(messages.get_message().unwrap().get_payload::<String>().unwrap(), "0");
    java.locks_and_unlocks();
    granted(rust).await.release().await.unwrap();
}
