//! The atomic long, the bucket, the set and the list, and what all collections have in common.

use std::collections::BTreeSet;
use std::time::Duration;

use lockstorm_locks::ErrorKind;
use lockstorm_locks::collections::Json;
use lockstorm_testbed::{Proxy, Server, eventually};

use crate::support::*;

#[tokio::test]
async fn an_atomic_long_is_a_decimal_string_with_all_64_bits() {
    let (server, client) = server_and_client().await;
    let long = client.atomic_long("n");
    assert_eq!(long.get().await.unwrap(), 0);
    assert!(
        !long.compare_and_set(1, 5).await.unwrap() && long.compare_and_set(0, 5).await.unwrap()
    );
    assert_eq!((long.add(-5).await.unwrap(), long.compare_and_set(0, 7).await.unwrap()), (0, true));
    assert_eq!(long.swap(i64::MAX - 2).await.unwrap(), 7);
    assert_eq!(long.add(1).await.unwrap(), i64::MAX - 1);
    assert!(!long.compare_and_set(i64::MAX, 0).await.unwrap());
    assert_eq!(kind_of(long.add(2).await), ErrorKind::Refused);
    assert_eq!(server.ask::<String>("GET n"), (i64::MAX - 1).to_string());
    assert!(long.delete().await.unwrap() && !long.delete().await.unwrap());
}

#[tokio::test]
async fn a_bucket_is_a_string_of_its_values_own_bytes() {
    let (server, client) = server_and_client().await;
    let (bucket, stored) =
        (client.bucket::<Vec<u8>>("b"), || server.ask::<Option<Vec<u8>>>("GET b"));
    for value in [&b""[..], b"-", b"*", b"=\0\xff\r\n"].map(<[u8]>::to_vec) {
        assert!(bucket.compare_and_set(None, Some(&value)).await.unwrap());
        assert_eq!(
            (stored(), bucket.get().await.unwrap()),
            (Some(value.clone()), Some(value.clone()))
        );
        assert!(!bucket.compare_and_set(None, None).await.unwrap());
        assert!(bucket.compare_and_set(Some(&value), None).await.unwrap() && stored().is_none());
    }
    let json = client.bucket::<Json<(u32, String)>>("b");
    json.set_for(Json((1, "é".to_owned())), HOUR).await.unwrap();
    assert!(
        stored().unwrap() == "[1,\"é\"]".as_bytes()
            && json.time_to_live().await.unwrap().unwrap() > HOUR / 2
    );
    assert_eq!(json.swap(Json((2, String::new()))).await.unwrap().unwrap().0.0, 1);
    assert_eq!(json.time_to_live().await.unwrap(), None);
    assert_eq!(kind_of(bucket.set_for(&b"x"[..], Duration::ZERO).await), ErrorKind::InvalidInput);
    bucket.set_for(&b"x"[..], BRIEFLY).await.unwrap();
    eventually("it expires", || stored().is_none()).await;
}

#[tokio::test]
async fn a_set_and_a_list_are_redis_own() {
    let (server, client) = server_and_client().await;
    let (set, list) = (client.set::<String>("s"), client.list::<String>("l"));
    assert!(
        set.insert("a").await.unwrap()
            && !set.insert("a").await.unwrap()
            && set.insert("b").await.unwrap()
    );
    assert!(
        set.remove("b").await.unwrap()
            && !set.contains("b").await.unwrap()
            && set.contains("a").await.unwrap()
    );
    assert_eq!(
        (server.ask::<Vec<String>>("SMEMBERS s"), set.len().await.unwrap()),
        (vec!["a".into()], 1)
    );
    assert_eq!((set.pop().await.unwrap(), set.pop().await.unwrap()), (Some("a".into()), None));

    for value in ["a", "DELETED_BY_REDISSON", "b", "a", "c"] {
        list.push(value).await.unwrap();
    }
    list.set(2, "B").await.unwrap();
    assert!(
        list.remove_at(3).await.unwrap()
            && !list.remove_at(9).await.unwrap()
            && list.remove("c").await.unwrap()
    );
    assert_eq!(server.ask::<Vec<String>>("LRANGE l 0 -1"), ["a", "DELETED_BY_REDISSON", "B"]);
    assert_eq!((list.get(2).await.unwrap(), list.get(3).await.unwrap()), (Some("B".into()), None));
    assert_eq!(kind_of(list.set(3, "x").await), ErrorKind::Refused);
}

#[tokio::test]
async fn large_collections_come_in_pages() {
    let (server, client) = server_and_client().await;
    let fill = "for i = 0, 9999 do redis.call('RPUSH', 'l', i) redis.call('SADD', 's', i) redis.call('HSET', 'm', i, i) end";
    server.try_ask::<()>(&["EVAL", fill, "0"]).unwrap();
    let all = Vec::from_iter(0..10_000_u32);
    assert_eq!(client.list::<u32>("l").pages().collect().await.unwrap(), all);
    let pairs = client.map::<u32, u32>("m").pages().collect().await.unwrap();
    assert!(BTreeSet::from_iter(pairs).into_iter().eq(all.iter().map(|&it| (it, it))));
    let (mut pages, mut members) = (client.set::<u32>("s").pages(), BTreeSet::new());
    while let Some(page) = pages.next().await.unwrap() {
        assert!(page.len() < 2000);
        members.extend(page);
    }
    assert!(members.iter().eq(&all));
    assert_eq!(client.set::<u32>("none").pages().next().await.unwrap(), None);
}

#[tokio::test]
async fn the_wrong_type_of_key_or_value_is_an_error_that_changes_nothing() {
    let (server, client) = server_and_client().await;
    for command in ["ZADD z 1 a", "SET b x", "HSET m k x", "SADD s x", "RPUSH q x 1"] {
        server.run(command);
    }
    let digest = || {
        Vec::from_iter(
            server.lock_keys().iter().map(|key| server.ask::<Vec<u8>>(&format!("DUMP {key}"))),
        )
    };
    let before = digest();
    let refusals = [
        client.bucket::<i64>("z").set(1).await.unwrap_err(),
        client.bucket::<i64>("z").delete().await.unwrap_err(),
        client.atomic_long("z").add(1).await.unwrap_err(),
        client.atomic_long("b").add(1).await.unwrap_err(),
        client.map::<i64, i64>("z").insert(1, 1).await.unwrap_err(),
        client.map::<i64, i64>("z").delete().await.unwrap_err(),
        client.set::<i64>("z").delete().await.unwrap_err(),
        client.list::<i64>("z").push(1).await.unwrap_err(),
        client.queue::<i64>("z").take().await.unwrap_err(),
        client.delayed_queue::<i64>("z").push(1, HOUR).await.unwrap_err(),
    ];
    assert!(refusals.iter().all(|error| error.kind() == ErrorKind::Refused), "{refusals:#?}");
    assert!(
        refusals[0].to_string().contains("\"z\"") && refusals[0].to_string().contains("WRONGTYPE")
    );
    let misreadings = [
        client.bucket::<i64>("b").get().await.unwrap_err(),
        client.atomic_long("b").swap(1).await.unwrap_err(),
        client.map::<String, i64>("m").swap("k", 1).await.unwrap_err(),
        client.set::<i64>("s").pop().await.unwrap_err(),
        client.queue::<i64>("q").take().await.unwrap_err(),
        client.list::<Json<u8>>("q").pages().collect().await.unwrap_err(),
    ];
    assert!(misreadings.iter().all(|error| error.kind() == ErrorKind::Codec), "{misreadings:#?}");
    assert!(misreadings[0].to_string().contains("\"b\" has a value that is no i64"));
    assert_eq!(digest(), before);
}

#[tokio::test]
async fn after_a_lost_reply_a_read_is_sent_again_and_a_write_never() {
    let server = Server::start();
    let proxy = Proxy::to(&server).await;
    let client = connect(proxy.url()).await;
    let (long, list, queue) =
        (client.atomic_long("n"), client.list::<i64>("l"), client.queue::<i64>("l"));
    proxy.lose_next_reply();
    assert_eq!(kind_of(long.add(1).await), ErrorKind::UnknownOutcome);
    long.get().await.unwrap();
    proxy.lose_next_reply();
    assert_eq!(kind_of(queue.push(7).await), ErrorKind::UnknownOutcome);
    long.get().await.unwrap();
    proxy.lose_next_reply();
    assert_eq!((long.get().await.unwrap(), list.len().await.unwrap()), (1, 1));

    let lonely =
        quiet(server.url()).replica_acks(1).replica_ack_timeout(BRIEFLY).connect().await.unwrap();
    assert_eq!(kind_of(lonely.atomic_long("n").add(1).await), ErrorKind::UnknownOutcome);
    lonely.shutdown().await;
    assert_eq!(kind_of(lonely.atomic_long("n").get().await), ErrorKind::Closed);
}

#[tokio::test]
async fn a_set_is_not_read_on_through_a_new_connection() {
    let (server, client) = server_and_client().await;
    server.run(&format!("SADD s {}", Vec::from_iter((0..5000).map(|n| n.to_string())).join(" ")));
    let mut pages = client.set::<u32>("s").pages();
    pages.next().await.unwrap();
    server.run("CLIENT KILL TYPE normal");
    assert!(pages.next().await.unwrap_err().to_string().contains("read it from the start"));
}
