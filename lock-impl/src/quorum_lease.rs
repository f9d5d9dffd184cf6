//! One lock's node leases, one for each server. The lock is held while a majority of them are
//! valid; a lock on one server is a quorum of one. Dropping the `QuorumLease` releases them all.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use smallvec::SmallVec;

use crate::Few;
use crate::error::{Delivery, Error, ErrorKind, Result};
use crate::lock_spec::{LockKind, LockSpec};
use crate::net::Reply;
use crate::node_lease::{NodeLease, Validity};
use crate::runtime::{self, Instant, RunToCompletion};
use crate::votes::{Votes, majority};

/// How long a failed acquire waits for its own clean-up before leaving it to the background.
const CLEANUP_TIMEOUT: Duration = Duration::from_millis(250);

pub(crate) struct QuorumLease {
    pub(crate) spec: LockSpec,
    pub(crate) node_leases: Few<Arc<NodeLease>>,
    pub(crate) token: Option<u64>,
    /// How long the latest attempt took.
    pub(crate) round_trip: Duration,
    granted: bool,
}

pub(crate) enum Attempt {
    Granted,
    Busy { free_in: Option<Duration> },
}

impl QuorumLease {
    pub(crate) fn new(spec: &LockSpec) -> Result<Self> {
        let node_leases = spec.clients.iter().map(|client| NodeLease::new(client, spec));
        Ok(Self {
            node_leases: node_leases.collect::<Result<_>>()?,
            spec: spec.clone(),
            token: None,
            round_trip: Duration::ZERO,
            granted: false,
        })
    }

    pub(crate) async fn attempt(&mut self, join_queue: bool) -> Result<Attempt> {
        let began = Instant::now();
        let votes = self
            .vote(|node_lease| match &self.spec.givers {
                Some(givers) => node_lease.take_over(givers),
                None => node_lease.acquire(join_queue),
            })
            .await;
        self.round_trip = began.elapsed();
        let outcome = self.conclude(&votes).await;
        self.granted = matches!(outcome, Ok(Attempt::Granted));
        if self.granted {
            self.spec.givers = None;
        } else if self.spec.kind == LockKind::RedLock {
            // The releases are awaited, or the next attempt could find this one's keys in its way.
            Box::pin(join_all(
                votes.voted(true).filter_map(|(server, _)| self.node_leases[server].release(false)),
            ))
            .await;
        }
        outcome
    }

    async fn conclude(&mut self, votes: &Votes) -> Result<Attempt> {
        if !votes.has_majority() {
            return self.refusal(votes);
        }
        let highest = votes.voted(true).filter_map(|(_, token)| u64::try_from(token).ok()).max();
        self.token = highest.filter(|_| self.spec.options.fenced);
        // A RedLock acquire only reads the counters. Majorities intersect, so once a majority has
        // stored the next value, every later attempt reads at least that.
        if let (LockKind::RedLock, Some(seen)) = (self.spec.kind, self.token) {
            if seen == i64::MAX.unsigned_abs() {
                let message = format!("the token counter of {:?} would overflow", self.spec.name);
                return Err(Error::new(ErrorKind::Refused, message));
            }
            if let busy @ Attempt::Busy { .. } = self.raise_token(seen + 1).await? {
                return Ok(busy);
            }
        }
        self.check_still_valid().map(|()| Attempt::Granted)
    }

    pub(crate) async fn raise_token(&mut self, token: u64) -> Result<Attempt> {
        let votes = self.vote(|node_lease| node_lease.raise_token(token)).await;
        if !votes.has_majority() {
            return self.refusal(&votes);
        }
        self.token = Some(token);
        Ok(Attempt::Granted)
    }

    /// Makes a fixed lease last for at least `lease` from now.
    pub(crate) async fn extend(&self, lease: Duration) -> Result<()> {
        let votes = self.vote(|node_lease| node_lease.extend(lease)).await;
        if votes.has_majority() { Ok(()) } else { Err(votes.failure()) }
    }

    pub(crate) fn check_still_valid(&self) -> Result<()> {
        if self.validity() > Validity::Until(Instant::now()) {
            return Ok(());
        }
        let message = format!("acquiring {:?} took longer than its lease", self.spec.name);
        Err(Error::new(ErrorKind::Unreachable, message))
    }

    pub(crate) async fn vote(
        &self,
        ask: impl Fn(&Arc<NodeLease>) -> RunToCompletion<Result<Reply>>,
    ) -> Votes {
        Votes::collect(self.node_leases.iter().map(ask), |votes| {
            // Under contention, do not wait for a server that is known to be down: the keys won so
            // far would block everyone else meanwhile.
            let contended = votes.voted(false).next().is_some();
            let possible_votes =
                if contended { self.pending_and_up(votes) } else { votes.pending().count() };
            votes.has_majority() || votes.voted(true).count() + possible_votes < votes.quorum()
        })
        .await
    }

    fn pending_and_up(&self, votes: &Votes) -> usize {
        votes.pending().filter(|&server| !self.node_leases[server].is_down()).count()
    }

    fn refusal(&self, votes: &Votes) -> Result<Attempt> {
        if votes.answered() + self.pending_and_up(votes) < votes.quorum() {
            return Err(votes.failure());
        }
        let soonest = votes.voted(false).filter_map(|(_, millis)| u64::try_from(millis).ok()).min();
        Ok(Attempt::Busy { free_in: soonest.map(Duration::from_millis) })
    }

    /// The best validity that a majority of the node leases reach.
    pub(crate) fn validity(&self) -> Validity {
        if let [only] = &self.node_leases[..] {
            return only.validity();
        }
        let mut validities: SmallVec<[Validity; 5]> =
            self.node_leases.iter().map(|node_lease| node_lease.validity()).collect();
        validities.sort_unstable();
        validities[validities.len() - majority(validities.len())]
    }

    pub(crate) fn release(&self) -> impl Future<Output = Result<()>> {
        let requests = self.begin_release();
        async move {
            let queues = self
                .spec
                .kind
                .yields_after_release()
                .then(|| self.spec.first_client().local_queues());
            queues.inspect(|queues| queues.begin_release(&self.spec.name));
            let votes = Votes::collect(requests, |votes| {
                votes.has_majority()
                    || (votes.answered() >= votes.quorum() && self.pending_and_up(votes) == 0)
            })
            .await;
            let subscribers =
                votes.voted(true).map(|(_, subscribers)| subscribers.unsigned_abs()).max();
            queues.inspect(|queues| {
                queues.record_subscribers(&self.spec.name, subscribers.unwrap_or(0))
            });
            if votes.rejected() && !votes.rejected_at_first_try() {
                // The first copy may have freed the key, but so may a restart, a failover, an
                // eviction or a forced unlock. Nothing in Redis tells these apart.
                let message = format!(
                    "{:?} is released, but a reply was lost, so it may have been lost before that",
                    self.spec.name
                );
                return Err(Error::new(ErrorKind::UnknownOutcome, message));
            }
            if votes.rejected() {
                let message =
                    format!("Redis no longer had lock {:?} under this owner", self.spec.name);
                return Err(Error::new(ErrorKind::Lost, message));
            }
            if votes.answered() >= votes.quorum() {
                return Ok(());
            }
            let error = votes.failure();
            Err(if error.delivery > Delivery::NotRun {
                error.with_kind(ErrorKind::UnknownOutcome)
            } else {
                error
            })
        }
    }

    /// Releases a lease that was never handed to the caller.
    pub(crate) async fn abandon(self) {
        _ = runtime::timeout(CLEANUP_TIMEOUT, join_all(self.begin_release())).await;
    }

    fn begin_release(&self) -> Few<RunToCompletion<Result<Reply>>> {
        // A failed RedLock attempt publishes nothing, or it would wake its own caller in a loop.
        let publish = self.granted || self.spec.kind != LockKind::RedLock;
        self.node_leases.iter().filter_map(|node_lease| node_lease.release(publish)).collect()
    }
}

impl Drop for QuorumLease {
    fn drop(&mut self) {
        self.begin_release();
    }
}
