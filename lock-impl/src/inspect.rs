//! Inspects or force-unlocks a lock without holding it.

use std::time::Duration;

use futures_util::future::{join_all, try_join_all};

use crate::client::Client;
use crate::error::{Error, Result};
use crate::guard::Guard;
use crate::layout::Layout;
use crate::lock::Lock;
use crate::lock_spec::{LockKind, LockSpec};
use crate::net::Call;
use crate::scripts;
use crate::votes::Votes;

/// One owner of a lock, as one server reports it.
#[derive(Clone, Debug, Eq, PartialEq)]
#[non_exhaustive]
pub struct Holder {
    /// The lock's name, which tells a MultiLock's members apart.
    pub lock: String,
    /// The lowest address that the client was given, which tells a RedLock's servers apart.
    pub server: String,
    /// The owner id: its [client's id](Client::id), a colon, and a number. In Java, that is the
    /// thread's id. A writer's ends in `:write`.
    pub owner: String,
    /// How many times the owner has entered the lock.
    pub hold_count: u32,
    /// The time left on its lease, as from [`Lock::time_to_live`].
    pub time_to_live: Duration,
}

impl Holder {
    /// Whether this is the hold that `guard` is part of.
    #[must_use]
    pub fn is(&self, guard: &Guard) -> bool {
        guard.hold.node_leases().any(|node_lease| node_lease.owner == self.owner)
    }
}

/// These ask the primaries, and describe whoever holds the lock, in any process. A RedLock counts
/// as held if a majority of its servers has the key, and a MultiLock if any member is held.
impl Lock {
    /// Whether anyone holds the lock.
    ///
    /// # Errors
    /// If Redis does not answer.
    pub async fn is_locked(&self) -> Result<bool> {
        Ok(self.highest("count").await?.is_some())
    }

    /// How many times the holder has entered the lock, or 0.
    ///
    /// # Errors
    /// If Redis does not answer.
    pub async fn hold_count(&self) -> Result<u32> {
        Ok(self.highest("count").await?.map_or(0, |count| count.try_into().unwrap_or(u32::MAX)))
    }

    /// The time left on the holder's lease, or `None` if the lock is free. If another client left
    /// the key without an expiry, the result is millions of years.
    ///
    /// # Errors
    /// If Redis does not answer.
    pub async fn time_to_live(&self) -> Result<Option<Duration>> {
        Ok(self.highest("ttl").await?.map(Duration::from_millis))
    }

    /// Who holds the lock: nobody, one owner, or a read lock's readers. A RedLock's owner has an id
    /// on each server, and is listed for a majority of them or more.
    ///
    /// # Errors
    /// If Redis does not answer.
    pub async fn holders(&self) -> Result<Vec<Holder>> {
        Ok(try_join_all(self.specs.iter().map(holders_of)).await?.concat())
    }

    /// Frees the lock whoever holds it, and says whether anyone did. The holder learns of it only
    /// at its next renewal, so this breaks mutual exclusion. The token counter stays.
    ///
    /// # Errors
    /// [`UnknownOutcome`](crate::ErrorKind::UnknownOutcome) if the reply is lost. The command is
    /// not sent again, since it might then hit the next holder.
    pub async fn force_unlock(&self) -> Result<bool> {
        let force = |spec| {
            let call = move |client: &Client, layout: &Layout| force_call(spec, client, layout);
            ask_servers(spec, call, |votes| {
                votes.pending().count() == 0 && votes.answered() >= votes.quorum()
            })
        };
        let results = join_all(self.specs.iter().map(force)).await;
        results
            .into_iter()
            .try_fold(false, |held, votes| Ok(held | votes?.voted(true).next().is_some()))
    }

    async fn highest(&self, statistic: &str) -> Result<Option<u64>> {
        let specs = try_join_all(self.specs.iter().map(|spec| {
            ask_servers(
                spec,
                move |_: &Client, layout: &Layout| inspect_call(spec, statistic, layout),
                is_decided,
            )
        }))
        .await?;
        let agreed = |votes: &Votes| {
            votes.voted(true).map(|(_, number)| number.try_into().unwrap_or(u64::MAX)).min()
        };
        Ok(specs.iter().filter(|votes| votes.has_majority()).filter_map(agreed).max())
    }
}

fn is_decided(votes: &Votes) -> bool {
    votes.has_majority() || votes.rejected()
}

async fn holders_of(spec: &LockSpec) -> Result<Vec<Holder>> {
    let call = |_: &Client, layout: &Layout| {
        let call = Call::new(&scripts::HOLDERS, layout.slot, vec![layout.lock.clone()]);
        call.bytes(side(spec)).bytes(&layout.tagged)
    };
    let votes = ask_servers(spec, call, is_decided).await?;
    let mut holders = Vec::new();
    for (server, reply) in votes.replies().filter(|_| votes.has_majority()) {
        for fields in reply.values.as_chunks().0 {
            let [owner, count, millis] = fields.each_ref().map(|it| String::from_utf8_lossy(it));
            holders.push(Holder {
                lock: spec.name.to_string(),
                server: spec.clients[server].router().label().to_owned(),
                owner: owner.into_owned(),
                hold_count: count.parse().unwrap_or(1),
                time_to_live: Duration::from_millis(millis.parse().unwrap_or(u64::MAX)),
            });
        }
    }
    Ok(holders)
}

fn side(spec: &LockSpec) -> &'static str {
    if spec.kind == LockKind::Read { "read" } else { "write" }
}

fn inspect_call(spec: &LockSpec, statistic: &str, layout: &Layout) -> Call {
    let script = match spec.kind {
        LockKind::Read | LockKind::Write => &scripts::READ_WRITE_INSPECT,
        _ => &scripts::INSPECT,
    };
    Call::new(script, layout.slot, vec![layout.lock.clone()])
        .bytes(statistic)
        .bytes(side(spec))
        .bytes(&layout.tagged)
}

fn force_call(spec: &LockSpec, client: &Client, layout: &Layout) -> Call {
    let script = match spec.kind {
        LockKind::Fair => &scripts::FAIR_FORCE_UNLOCK,
        LockKind::Read | LockKind::Write => &scripts::READ_WRITE_FORCE_UNLOCK,
        _ => &scripts::FORCE_UNLOCK,
    };
    let call = Call::new(script, layout.slot, spec.kind.keys(layout));
    call.joined(&spec.kind.channel(layout))
        .bytes(client.publish_command())
        .bytes(side(spec))
        .at_most_once()
}

async fn ask_servers(
    spec: &LockSpec,
    call: impl Fn(&Client, &Layout) -> Call,
    decided: impl Fn(&Votes) -> bool,
) -> Result<Votes> {
    if let LockKind::ExpirablePermits(_) = spec.kind {
        return Err(Error::invalid("permits have no one holder; ask the semaphore itself"));
    }
    let mut requests = Vec::new();
    for client in spec.clients.iter() {
        let call = call(client, &client.layout(&spec.name)?);
        requests.push(async move { client.router().call(&call).await });
    }
    let votes = Votes::collect(requests, &decided).await;
    if decided(&votes) { Ok(votes) } else { Err(votes.failure()) }
}
