//! Replica acknowledgement.

use futures_util::future::try_join_all;
use lockstorm_locks::{Client, ErrorKind, Lock, Loss};
use lockstorm_testbed::{Proxy, Server, Way, eventually, soon};

use crate::support::*;

struct Replicated {
    primary: Server,
    links: [Proxy; 2],
    replicas: [Server; 2],
}

impl Replicated {
    async fn start() -> Self {
        let primary = Server::start();
        let links = [Proxy::to(&primary).await, Proxy::to(&primary).await];
        let replicas = [
            Server::replica_of(&links[0].host_and_port()).await,
            Server::replica_of(&links[1].host_and_port()).await,
        ];
        let this = Self { primary, links, replicas };
        soon(this.client(2).await.lock("warm-up").acquire())
            .await
            .unwrap()
            .release()
            .await
            .unwrap();
        this
    }

    async fn client(&self, acks: u32) -> Client {
        quiet(self.primary.url())
            .replica_acks(acks)
            .replica_ack_timeout(SHORT_LEASE)
            .connect()
            .await
            .unwrap()
    }
}

#[tokio::test]
async fn a_grant_is_on_every_replica_before_the_caller_has_it() {
    let redis = Replicated::start().await;
    for kind in PLAIN_AND_FAIR {
        let guard = kind(&redis.client(2).await, "a").fenced().acquire().await.unwrap();
        for replica in &redis.replicas {
            assert_eq!(
                (replica.lock_keys(), replica.ask("GET redisson_lock_token:{a}")),
                (vec!["a".into()], guard.token())
            );
        }
        guard.release().await.unwrap();
    }
}

#[tokio::test]
async fn one_silent_replica_fails_the_grant_and_it_is_undone() {
    let redis = Replicated::start().await;
    redis.links[0].hold(Way::Replies);
    let error = redis.client(2).await.lock("a").try_acquire().await.unwrap_err();
    assert!(
        error.kind() == ErrorKind::UnderReplicated && error.to_string().contains("1 of 2"),
        "{error}"
    );
    eventually("the grant is undone", || redis.primary.lock_keys().is_empty()).await;
    redis.client(1).await.lock("a").try_acquire().await.unwrap().release().await.unwrap();
}

#[tokio::test]
async fn nothing_is_granted_or_renewed_while_replication_is_reset_and_refused() {
    let redis = Replicated::start().await;
    let client = redis.client(2).await;
    let held = client.lock("held").lease(SHORT_LEASE).acquire().await.unwrap();
    redis.links.iter().for_each(Proxy::refuse);
    eventually("the primary has no replica", || redis.primary.info("connected_slaves") == "0")
        .await;

    let waiters = [client.lock("a"), client.fair_lock("c")].map(spawn_acquire);
    let late_client = redis.client(1).await;
    assert_eq!(kind_of(late_client.lock("b").try_acquire().await), ErrorKind::UnderReplicated);
    assert_eq!(soon(held.lost()).await, Loss::Expired);
    assert!(waiters.iter().all(|waiter| !waiter.is_finished()));

    redis.links.iter().for_each(Proxy::heal);
    for (waiter, name) in waiters.into_iter().zip(["a", "c"]) {
        let _guard = granted(waiter).await;
        assert_eq!(
            redis.primary.ask::<Vec<u32>>(&format!("HVALS {name}")),
            [1],
            "retries add nothing to the count"
        );
    }
}

#[tokio::test]
async fn a_resent_acquire_still_waits_for_the_replicas() {
    let redis = Replicated::start().await;
    let front = Proxy::to(&redis.primary).await;
    let lock = quiet(front.url()).replica_acks(2).connect().await.unwrap().lock("a");
    soon(lock.acquire()).await.unwrap().release().await.unwrap();
    redis.links[0].hold(Way::Replies);
    front.lose_next_reply();
    assert_eq!(
        (kind_of(lock.try_acquire().await), front.is_armed()),
        (ErrorKind::UnderReplicated, false)
    );
}

#[tokio::test]
async fn a_grant_that_waits_for_replicas_holds_up_no_release() {
    let redis = Replicated::start().await;
    let client = quiet(redis.primary.url())
        .replica_acks(2)
        .replica_ack_timeout(HOUR)
        .connect()
        .await
        .unwrap();
    let guard = client.lock("a").acquire().await.unwrap();
    redis.links[0].hold(Way::Replies);
    let waiter = spawn_acquire(client.lock("b"));
    eventually("it waits for replicas", || redis.primary.info("blocked_clients") == "1").await;
    soon(guard.release()).await.unwrap();
    redis.links[0].heal();
    let _guard = granted(waiter).await;
}

#[tokio::test]
async fn a_timed_wait_blames_the_replicas_and_not_the_primary() {
    let server = Server::start();
    let client = quiet(server.url()).replica_acks(1).connect().await.unwrap();
    for kind in PLAIN_AND_FAIR {
        assert_eq!(
            kind_of(kind(&client, "a").acquire_timeout(BRIEFLY).await),
            ErrorKind::UnderReplicated
        );
        eventually("the grant is undone", || server.lock_keys().is_empty()).await;
    }
}

#[tokio::test]
async fn one_silent_pooled_connection_discredits_its_siblings() {
    let redis = Replicated::start().await;
    let front = Proxy::to(&redis.primary).await;
    let client =
        quiet(front.url()).replica_acks(2).response_timeout(SHORT_LEASE).connect().await.unwrap();
    let locks: Vec<_> = (0..16).map(|index| client.lock(index.to_string())).collect();
    let _guards = try_join_all(locks.iter().map(Lock::acquire)).await.unwrap();
    front.hold_old_connections(Way::Requests);
    assert_eq!(kind_of(client.lock("a").try_acquire().await), ErrorKind::UnknownOutcome);
    assert!(client.lock("b").try_acquire().await.is_ok());
}
