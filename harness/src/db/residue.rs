//! What Redis still has of the workload's locks.

use std::collections::HashSet;

use anyhow::Result;
use lockstorm_protocol::history::Leftover;
use redis::cmd;

use super::{Db, Node};

/// Redisson's queue is tidied by the next acquire, so only entries that still count are residue.
const QUEUE: &str = "redisson_lock_queue:";
const QUEUE_DEADLINES: &str = "redisson_lock_timeout:";

impl Db {
    /// `permanent` holds the patterns of keys that are meant to stay.
    pub async fn residue(&self, locks: &[String], permanent: &[String]) -> Result<Vec<Leftover>> {
        let locks = HashSet::from_iter(locks.iter().map(String::as_str));
        let mut left = Vec::new();
        for node in &self.nodes[..self.layout.data_nodes()] {
            let mut found = Vec::new();
            if node.replication().await?.is_primary {
                found = keys(node, permanent).await?;
            }
            for listing in ["PUBSUB CHANNELS", "PUBSUB SHARDCHANNELS"] {
                let channels: Vec<String> = node.ask(listing).await?;
                found.extend(channels.into_iter().map(|name| ("a subscription to", name)));
            }
            found.sort();
            left.extend(found.into_iter().filter_map(|(kind, name)| {
                let own = self.naming.as_ref()?.lock_in(&name).filter(|it| locks.contains(it));
                let (key, node) = (own.or(lock_of(&name, &locks))?.to_owned(), node.name.clone());
                Some(Leftover {
                    key,
                    node,
                    what: format!("{kind} {name:?}"),
                    ..Leftover::default()
                })
            }));
        }
        Ok(left)
    }
}

async fn keys(node: &Node, permanent: &[String]) -> Result<Vec<(&'static str, String)>> {
    let mut names: HashSet<String> = node.ask("KEYS *").await?;
    for pattern in permanent {
        let kept: Vec<String> = node.send(cmd("KEYS").arg(pattern)).await?;
        kept.iter().for_each(|name| _ = names.remove(name));
    }
    let (seconds, micros): (u64, u64) = node.ask("TIME").await?;
    let now = seconds * 1000 + micros / 1000;
    let mut found = Vec::new();
    for name in names.into_iter().filter(|name| !name.starts_with(QUEUE)) {
        if !name.starts_with(QUEUE_DEADLINES) {
            found.push(("the key", name));
        } else if node.send::<u64>(cmd("ZCOUNT").arg(&name).arg(now).arg("+inf")).await? > 0 {
            found.push(("an unexpired waiter in", name));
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
