//! The claims that together hold one part of a lock. Dropping a stake frees them all.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;

use crate::claim::{Claim, Tenure};
use crate::error::{Error, ErrorKind, Fate, Result};
use crate::net::Reply;
use crate::part::{Kind, Part};
use crate::quorum::{self, Votes};
use crate::runtime::{self, Finish, Instant};

/// How long a failed acquire waits to see its own clean-up through.
const TIDY_UP_FOR: Duration = Duration::from_millis(250);

pub(crate) struct Stake {
    pub(crate) part: Part,
    pub(crate) claims: Vec<Arc<Claim>>,
    pub(crate) token: Option<u64>,
    /// Of the latest attempt.
    pub(crate) round_trip: Duration,
    granted: bool,
}

pub(crate) enum Attempt {
    Granted,
    Busy { free_in: Option<Duration> },
}

impl Stake {
    pub(crate) fn new(part: &Part) -> Result<Self> {
        let claims = part.clients.iter().map(|client| Claim::new(client, part));
        Ok(Self {
            claims: claims.collect::<Result<_>>()?,
            part: part.clone(),
            token: None,
            round_trip: Duration::ZERO,
            granted: false,
        })
    }

    pub(crate) async fn attempt(&mut self, join_queue: bool) -> Result<Attempt> {
        let began = Instant::now();
        let votes = self.vote(|claim| claim.acquire(join_queue)).await;
        self.round_trip = began.elapsed();
        let outcome = self.conclude(&votes).await;
        self.granted = matches!(outcome, Ok(Attempt::Granted));
        if !self.granted && self.part.kind == Kind::Quorum {
            // Awaited, so that the next attempt does not trip over this one.
            Box::pin(join_all(
                votes.said(true).filter_map(|(server, _)| self.claims[server].release(false)),
            ))
            .await;
        }
        outcome
    }

    async fn conclude(&mut self, votes: &Votes) -> Result<Attempt> {
        if !votes.carried() {
            return self.refusal(votes);
        }
        let highest = votes.said(true).filter_map(|(_, token)| u64::try_from(token).ok()).max();
        self.token = highest.filter(|_| self.part.terms.fenced);
        // The counters were only read. Majorities intersect, so once a majority has stored the
        // next value, every later attempt reads at least that.
        if let (Kind::Quorum, Some(seen)) = (self.part.kind, self.token)
            && let busy @ Attempt::Busy { .. } = self.raise_token(seen + 1).await?
        {
            return Ok(busy);
        }
        self.check_in_time().map(|()| Attempt::Granted)
    }

    pub(crate) async fn raise_token(&mut self, token: u64) -> Result<Attempt> {
        let votes = self.vote(|claim| claim.raise_token(token)).await;
        if !votes.carried() {
            return self.refusal(&votes);
        }
        self.token = Some(token);
        Ok(Attempt::Granted)
    }

    pub(crate) fn check_in_time(&self) -> Result<()> {
        if self.tenure() > Tenure::Until(Instant::now()) {
            return Ok(());
        }
        let message = format!("acquiring {:?} took longer than its lease", self.part.name);
        Err(Error::new(ErrorKind::Unreachable, message))
    }

    pub(crate) async fn vote(&self, ask: impl Fn(&Arc<Claim>) -> Finish<Result<Reply>>) -> Votes {
        Votes::collect(self.claims.iter().map(ask), |votes| {
            // Under contention, waiting for a server that is known to be down only keeps
            // everyone else from the servers that are up.
            let contended = votes.said(false).next().is_some();
            let hopes =
                if contended { self.pending_and_up(votes) } else { votes.pending().count() };
            votes.carried() || votes.said(true).count() + hopes < votes.quorum()
        })
        .await
    }

    fn pending_and_up(&self, votes: &Votes) -> usize {
        votes.pending().filter(|&server| !self.claims[server].is_down()).count()
    }

    fn refusal(&self, votes: &Votes) -> Result<Attempt> {
        if votes.answered() + self.pending_and_up(votes) < votes.quorum() {
            return Err(votes.failure());
        }
        let soonest = votes.said(false).filter_map(|(_, millis)| u64::try_from(millis).ok()).min();
        Ok(Attempt::Busy { free_in: soonest.map(Duration::from_millis) })
    }

    /// The tenure that a quorum of the claims reaches.
    pub(crate) fn tenure(&self) -> Tenure {
        if let [only] = &self.claims[..] {
            return only.tenure();
        }
        let mut tenures: Vec<Tenure> = self.claims.iter().map(|claim| claim.tenure()).collect();
        tenures.sort_unstable();
        tenures[tenures.len() - quorum::majority(tenures.len())]
    }

    pub(crate) fn release(&self) -> impl Future<Output = Result<()>> {
        let requests = self.begin_release();
        async move {
            let line = self.part.kind.takes_turns().then(|| self.part.home().turnstiles());
            line.inspect(|line| line.hand_on(&self.part.name));
            let votes = Votes::collect(requests, |votes| {
                votes.carried()
                    || (votes.answered() >= votes.quorum() && self.pending_and_up(votes) == 0)
            })
            .await;
            let listeners = votes.said(true).map(|(_, listeners)| listeners.unsigned_abs()).max();
            line.inspect(|line| line.note_listeners(&self.part.name, listeners.unwrap_or(0)));
            if votes.rejected() {
                let message =
                    format!("Redis no longer had lock {:?} under this owner", self.part.name);
                return Err(Error::new(ErrorKind::Lost, message));
            }
            if votes.answered() >= votes.quorum() {
                return Ok(());
            }
            let error = votes.failure();
            Err(if error.fate > Fate::NotRun {
                error.with_kind(ErrorKind::UnknownOutcome)
            } else {
                error
            })
        }
    }

    /// Gives up a stake that never reached the caller.
    pub(crate) async fn abandon(self) {
        _ = runtime::timeout(TIDY_UP_FOR, join_all(self.begin_release())).await;
    }

    fn begin_release(&self) -> Vec<Finish<Result<Reply>>> {
        // A failed RedLock attempt tells nobody, or it would wake its own caller for ever.
        let announce = self.granted || self.part.kind != Kind::Quorum;
        self.claims.iter().filter_map(|claim| claim.release(announce)).collect()
    }
}

impl Drop for Stake {
    fn drop(&mut self) {
        self.begin_release();
    }
}
