//! Which nodes store each key, and when their roles changed.

use foldhash::HashMap;
use lockstorm_protocol::history::{Role, RoleNote};

use super::Span;
use crate::history::NodeSet;

/// Roles are polled, so a promotion may have happened this long before its note.
const POLLING_DELAY: u64 = 1_000_000_000;

/// The promotion of a replica. Times are the history's nanoseconds.
#[derive(Clone, Debug, Eq, PartialEq)]
#[non_exhaustive]
pub struct Failover {
    /// The node that was promoted.
    pub node: String,
    /// When the promotion was noted.
    pub promoted: u64,
    /// When the old primary was seen to have stepped down, if it ever was.
    pub ended: Option<u64>,
    /// Whether a fault that can promote a replica was in force.
    pub planned: bool,
    /// The earliest that the promotion can have happened.
    earliest: u64,
}

/// The nodes that store the same keys.
#[derive(Default)]
struct Shard {
    primaries: u64,
    /// How many primaries it had at the start. Independent servers have several.
    usual_primaries: u32,
    /// Indices into all the failovers, in order of time.
    failovers: Vec<usize>,
    /// Each change of role: when, which node, and whether it became a primary.
    changes: Vec<(u64, u64, bool)>,
}

#[derive(Default)]
pub(super) struct Failovers {
    pub(super) all: Vec<Failover>,
    shards: Vec<Shard>,
    shard_with_keys: HashMap<Vec<String>, usize>,
    shards_of_key: HashMap<String, Vec<usize>>,
}

impl Failovers {
    /// `fault_start` is that of a fault in force that can promote a replica.
    pub(super) fn observe(
        &mut self,
        time: u64,
        note: &RoleNote,
        node: NodeSet,
        fault_start: Option<u64>,
    ) {
        let index = *self.shard_with_keys.entry(note.keys.clone()).or_insert(self.shards.len());
        if index == self.shards.len() {
            self.shards.push(Shard::default());
            for key in &note.keys {
                self.shards_of_key.entry(key.clone()).or_default().push(index);
            }
        }
        let (shard, is_primary) = (&mut self.shards[index], note.role == Role::Primary);
        shard.primaries =
            if is_primary { shard.primaries | node.0 } else { shard.primaries & !node.0 };
        if note.was.is_none() {
            shard.usual_primaries += u32::from(is_primary);
            return;
        }
        shard.changes.push((time, node.0, is_primary));
        if is_primary {
            shard.failovers.push(self.all.len());
            self.all.push(Failover {
                node: note.node.clone(),
                promoted: time,
                ended: None,
                planned: fault_start.is_some(),
                earliest: time.saturating_sub(POLLING_DELAY).max(fault_start.unwrap_or(0)),
            });
        }
        if shard.primaries.count_ones() <= shard.usual_primaries.max(1) {
            for &index in shard.failovers.iter().rev() {
                let ended @ None = &mut self.all[index].ended else { break };
                *ended = Some(time);
            }
        }
    }

    /// A key that no note lists may be on any shard.
    fn shards_of(&self, key: &str) -> impl Iterator<Item = &Shard> {
        // A data object's name has the listed key as its hash tag.
        let tag = key.strip_prefix('{').and_then(|rest| rest.split_once('}'));
        let listed = self.shards_of_key.get(tag.map_or(key, |(tag, _)| tag));
        let shards = self.shards.iter().enumerate();
        shards.filter(move |(index, _)| listed.is_none_or(|it| it.contains(index))).map(|it| it.1)
    }

    /// The first failover of `key` that lasted into `span`.
    pub(super) fn during(&self, key: &str, span: Span) -> Option<&Failover> {
        let first = |shard: &Shard| {
            let is_over = |&index: &usize| self.all[index].ended.is_some_and(|it| it < span.from);
            Some(&self.all[*shard.failovers.get(shard.failovers.partition_point(is_over))?])
        };
        let failovers = self.shards_of(key).filter_map(first);
        failovers.min_by_key(|it| it.promoted).filter(|it| it.earliest <= span.to)
    }

    /// Whether `node` stepped down and was promoted again within `span`.
    pub(super) fn was_promoted_again(&self, key: &str, node: NodeSet, span: Span) -> bool {
        self.shards_of(key).any(|shard| {
            let changes = shard.changes_from(span.from).take_while(|it| it.0 <= noted_by(span));
            let roles = changes.filter(|it| it.1 == node.0).map(|it| it.2);
            roles.skip_while(|&is_primary| is_primary).any(|is_primary| is_primary)
        })
    }

    /// The nodes that may have been a primary of `key` at any time from `time` on.
    pub(super) fn primaries_since(&self, key: &str, time: u64) -> NodeSet {
        let of =
            |shard: &Shard| shard.changes_from(time).fold(shard.primaries, |set, it| set | it.1);
        NodeSet(self.shards_of(key).map(of).fold(0, |set, nodes| set | nodes))
    }
}

impl Shard {
    fn changes_from(&self, time: u64) -> impl Iterator<Item = &(u64, u64, bool)> {
        self.changes[self.changes.partition_point(|it| it.0 < time)..].iter()
    }
}

fn noted_by(span: Span) -> u64 {
    span.to.saturating_add(POLLING_DELAY)
}
