//! Moves a delayed queue's due items to its destination.
//!
//! Redisson keeps each pending item in a list as well, from which Redis can only remove it by a walk
//! from one end. That is cheap for items near an end. For a backlog of others, one mover reads the
//! list once, in short scripts, and then removes them by position, many for each walk.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Notify;

use crate::error::Result;
use crate::layout::Layout;
use crate::net::{Call, MessageHandler, Node, Reply, Script, Subscription};
use crate::object::Object;
use crate::{runtime, scripts};

/// Reading an entry into a script costs about as much as this many steps of a walk. So a smaller
/// backlog is quicker to move with one walk for each item.
const MIN_BACKLOG: u64 = 20;
/// This bounds the mover's memory. A larger backlog takes several readings of the list.
const MAX_POSITIONS: usize = 100_000;
const BATCH: usize = 250;
/// How long other movers stand back for one that dies while it works by position.
const LEASE: Duration = Duration::from_secs(1);

pub(super) fn due_times(layout: &Layout) -> String {
    format!("redisson_delay_queue_timeout:{}", layout.tagged)
}

pub(super) fn channel(layout: &Layout) -> String {
    format!("redisson_delay_queue_channel:{}", layout.tagged)
}

fn keys(layout: &Layout) -> Vec<String> {
    vec![layout.lock.clone(), due_times(layout), format!("redisson_delay_queue:{}", layout.tagged)]
}

pub(super) fn call(script: &'static Script, layout: &Layout) -> Call {
    Call::new(script, layout.slot, keys(layout))
}

/// Wakes the mover when another client offers the item that is due first.
struct OnOffer(Arc<Notify>);

impl MessageHandler for OnOffer {
    fn on_message(&self, _: Option<&[u8]>) {
        self.0.notify_one();
    }

    fn is_never_sharded(&self) -> bool {
        true
    }
}

pub(super) async fn keep_moving(queue: Object, notify: Arc<Notify>) {
    let (client, poll_interval) = (&queue.client, queue.client.settings().poll_interval);
    let mover = Mover { queue: &queue, id: client.next_owner().1 };
    let mut subscription: Option<(Arc<Node>, Subscription)> = None;
    let mut has_warned = false;
    while let Ok(layout) = queue.layout() {
        if let Ok(primary) = client.router().primary(layout.slot)
            && !subscription.as_ref().is_some_and(|(node, _)| Arc::ptr_eq(node, &primary))
        {
            let handler = Arc::new(OnOffer(Arc::clone(&notify)));
            subscription =
                Some((Arc::clone(&primary), primary.subscribe(channel(&layout), handler)));
        }
        match mover.move_some().await {
            Ok(next_due) => {
                _ = runtime::timeout(next_due.min(poll_interval), notify.notified()).await
            }
            Err(error) => {
                if !error.is_transient() && !std::mem::replace(&mut has_warned, true) {
                    tracing::warn!(%error, "delayed items cannot be moved");
                }
                // Messages must not defeat this pause during an outage.
                runtime::sleep(poll_interval).await;
            }
        }
    }
}

struct Mover<'a> {
    queue: &'a Object,
    id: String,
}

impl Mover<'_> {
    fn call(&self, script: &'static Script) -> Result<Call> {
        let layout = self.queue.layout()?;
        let mut keys = keys(&layout);
        keys.push(format!("redisson_delay_queue_mover:{}", layout.tagged));
        Ok(Call::new(script, layout.slot, keys).bytes(&self.id).number(LEASE.as_millis()))
    }

    /// Returns how long it is until there is more to move.
    async fn move_some(&self) -> Result<Duration> {
        let reply = self.queue.read(self.call(&scripts::MOVE_DUE)?).await?;
        if let [_, backlog, now] = numbers(&reply)[..]
            && backlog >= MIN_BACKLOG
        {
            self.move_by_position(self.find_due(now, backlog).await?).await?;
            return Ok(Duration::ZERO);
        }
        Ok(if reply.yes {
            Duration::from_millis(reply.number.unsigned_abs())
        } else {
            Duration::MAX
        })
    }

    /// The positions in the pending list of the `backlog` items that were due by `now`, in the
    /// order in which they fell due.
    async fn find_due(&self, now: u64, backlog: u64) -> Result<Vec<u64>> {
        let (mut found, mut missing, mut next) = (Vec::new(), backlog, Some(0_u64));
        while let Some(first) = next.filter(|_| missing > 0) {
            let call = self.call(&scripts::FIND_DUE)?.number(first).number(now);
            let reply = self.queue.read(call).await?;
            if !reply.yes {
                return Ok(Vec::new());
            }
            for &[position, due] in numbers(&reply).as_chunks().0 {
                found.push((due, position));
                missing = missing.saturating_sub(1);
            }
            next = reply.number.try_into().ok();
            if found.len() > 2 * MAX_POSITIONS {
                found.select_nth_unstable(MAX_POSITIONS);
                found.truncate(MAX_POSITIONS);
            }
        }
        found.sort_unstable();
        Ok(found.into_iter().take(MAX_POSITIONS).map(|(_, position)| position).collect())
    }

    /// Stops early if the list has shifted far, as it does when Redisson removes many items. The
    /// script checks each position, so a wrong one moves nothing.
    async fn move_by_position(&self, positions: Vec<u64>) -> Result<()> {
        let (mut remaining, mut removed) = (&positions[..], Vec::<u64>::new());
        while !remaining.is_empty() {
            let shifted =
                |position: &u64| position - removed.partition_point(|it| it < position) as u64;
            let batch = remaining.iter().take(BATCH).map(shifted);
            let reply =
                self.queue.read(batch.fold(self.call(&scripts::MOVE_DUE)?, Call::number)).await?;
            let used = numbers(&reply).first().map_or(0, |&used| used as usize);
            match remaining.split_off(..used) {
                Some(used @ [_, ..]) => removed.extend(used),
                _ => break,
            }
            removed.sort();
        }
        Ok(())
    }
}

/// Redis may write a score with an exponent, so these are read as floats.
fn numbers(reply: &Reply) -> Vec<u64> {
    let number =
        |bytes: &Vec<u8>| String::from_utf8_lossy(bytes).parse::<f64>().unwrap_or(0.0) as u64;
    reply.values.iter().map(number).collect()
}
