//! Asks a primary whether it was promoted, and how long ago a majority first named it.

use std::ops::RangeInclusive;
use std::time::Duration;

use redis::{InfoDict, Pipeline};

use super::call::{Call, Route};
use super::discovery::needed_for_lock_delay;
use super::node::Node;
use crate::error::{Error, ErrorKind, Result, RetryAction};
use crate::layout::slot_of;
use crate::runtime::Instant;
use crate::scripts;

/// Keys named by this many numbers cover every slot.
const MARK_NAMES: u32 = 1 << 20;
/// A mark cannot be written in a slot that is migrating, so it has other keys to turn to.
const MARK_KEYS: usize = 3;

/// What a server says of its own replication.
pub(super) struct Replication {
    pub(super) asked: Instant,
    pub(super) is_primary: bool,
    /// A server takes a new id at each promotion.
    pub(super) id: String,
    pub(super) was_promoted: bool,
    pub(super) cluster_epoch: Option<u64>,
}

pub(super) async fn ask_replication(server: &Node, on_cluster: bool) -> Result<Replication> {
    let asked = Instant::now();
    let mut pipeline = Pipeline::new();
    pipeline.cmd("INFO").arg("replication");
    if on_cluster {
        pipeline.cmd("CLUSTER").arg("INFO");
    }
    let replies: Vec<InfoDict> = server.query(&pipeline).await.map_err(needed_for_lock_delay)?;
    let field = |name| replies.iter().find_map(|info| info.get::<String>(name));
    let (Some(id), Some(former_id)) = (field("master_replid"), field("master_replid2")) else {
        let message = format!("unknown replication ids in the INFO of {}", server.address());
        return Err(needed_for_lock_delay(Error::new(ErrorKind::Refused, message)));
    };
    Ok(Replication {
        asked,
        is_primary: field("role").is_some_and(|role| role == "master"),
        id,
        was_promoted: former_id.bytes().any(|digit| digit != b'0'),
        cluster_epoch: field("cluster_my_epoch").and_then(|epoch| epoch.parse().ok()),
    })
}

/// Returns the age of the mark for the replication id `id`. If there is none, it writes one of
/// `least_age`. With an empty id, it only checks that it could.
pub(super) async fn mark(
    primary: &Node,
    slots: &[RangeInclusive<u16>],
    prefix: &str,
    (id, least_age): (&str, Duration),
) -> Result<Duration> {
    // The prefix is in the name, so that the ACL that covers the client's locks covers this too.
    let prefix = prefix.replace(['{', '}'], "");
    let keys =
        (0..MARK_NAMES).map(|number| format!("redisson_lock_promotion:{{{prefix}{number}}}"));
    let is_local = |key: &String| slots.iter().any(|slots| slots.contains(&slot_of(key)));
    let mut failure = Error::new(ErrorKind::Unreachable, "the primary serves no slot");
    for key in keys.filter(is_local).take(MARK_KEYS) {
        let call = Call::new(&scripts::PROMOTION_MARK, 0, vec![key.clone()])
            .bytes(id)
            .number(least_age.as_millis());
        match primary.run_one(&call, Route::Direct).await {
            Ok(reply) => return Ok(Duration::from_millis(reply.number.unsigned_abs())),
            Err(error) => failure = error.context(format_args!("writing {key}")),
        }
        if !matches!(failure.retry_action, RetryAction::Ask(_)) {
            break;
        }
    }
    // A redirection of the mark says nothing of where the caller's own key is.
    if failure.retry_action != RetryAction::Later {
        failure = failure.with_retry_action(RetryAction::None);
    }
    Err(needed_for_lock_delay(failure.changed_nothing()))
}
