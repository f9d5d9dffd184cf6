//! What Redis still has of the workload's locks.

use std::collections::HashSet;

use anyhow::Result;
use lockstorm_protocol::history::Leftover;
use redis::cmd;

use super::{Db, Node};

/// Redisson's queue is tidied by the next acquire, so only entries that still count are residue.
const QUEUE: &str = "redisson_lock_queue:";
const QUEUE_DEADLINES: &str = "redisson_lock_timeout:";

/// Something of a lock that is still in Redis.
pub struct Residue {
    pub leftover: Leftover,
    /// Whether it is a key with a lease, other than the lock's own. Such a key may be harmless.
    pub is_auxiliary: bool,
}

/// What it is, its name, and a key's time to live in milliseconds.
type Found = (&'static str, String, Option<i64>);

impl Db {
    /// `permanent` holds the patterns of keys that are meant to stay.
    pub async fn residue(&self, locks: &[String], permanent: &[String]) -> Result<Vec<Residue>> {
        let locks = HashSet::from_iter(locks.iter().map(String::as_str));
        let mut left = Vec::new();
        for node in &self.nodes[..self.layout.data_nodes()] {
            let mut found = Vec::new();
            if node.replication().await?.is_primary {
                found = keys(node, permanent).await?;
            }
            for listing in ["PUBSUB CHANNELS", "PUBSUB SHARDCHANNELS"] {
                let channels: Vec<String> = node.ask(listing).await?;
                found.extend(channels.into_iter().map(|name| ("a subscription to", name, None)));
            }
            found.sort();
            left.extend(found.into_iter().filter_map(|(kind, name, ttl)| {
                let own = self.naming.as_ref()?.lock_in(&name).filter(|it| locks.contains(it));
                let leftover = Leftover {
                    key: own.or(lock_of(&name, &locks))?.to_owned(),
                    node: node.name.clone(),
                    what: format!("{kind} {name:?}"),
                    ttl: ttl.map(|millis| millis.saturating_mul(1_000_000).max(-1)),
                    blocks: None,
                };
                Some(Residue { leftover, is_auxiliary: own.is_none() && ttl >= Some(0) })
            }));
        }
        Ok(left)
    }
}

async fn keys(node: &Node, permanent: &[String]) -> Result<Vec<Found>> {
    let names =
        &node.ask::<HashSet<String>>("KEYS *").await? - &node.keys_matching(permanent).await?;
    let (seconds, micros): (u64, u64) = node.ask("TIME").await?;
    let now = seconds * 1000 + micros / 1000;
    let mut found = Vec::new();
    for name in names.into_iter().filter(|name| !name.starts_with(QUEUE)) {
        if !name.starts_with(QUEUE_DEADLINES) {
            let ttl: i64 = node.send(cmd("PTTL").arg(&name)).await?;
            found.extend((ttl >= -1).then_some(("the key", name, Some(ttl))));
        } else if node.send::<u64>(cmd("ZCOUNT").arg(&name).arg(now).arg("+inf")).await? > 0 {
            found.push(("an unexpired waiter in", name, None));
        }
    }
    Ok(found)
}

/// Libraries add prefixes, suffixes and hash tags to a lock's name.
fn lock_of<'a>(name: &'a str, locks: &HashSet<&str>) -> Option<&'a str> {
    let tag = name.split_once('{').and_then(|(_, rest)| Some(rest.split_once('}')?.0));
    tag.into_iter()
        .chain(name.rsplit(|c: char| !c.is_alphanumeric()))
        .find(|part| locks.contains(part))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_belongs_to_the_lock_whose_name_is_a_part_of_it() {
        let locks = HashSet::from(["a", "b"]);
        for name in ["a", "lock:a", "a:owner", "lock-a.queue", "b:{a}"] {
            assert_eq!(lock_of(name, &locks), Some("a"), "{name}");
        }
        assert_eq!(lock_of("rehearsal:owner", &locks), None);
    }
}
