//! Asks all of a lock's servers at once, and stops as soon as the result is known.

use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};

use crate::Few;
use crate::error::{Error, ErrorKind, Result};
use crate::net::Reply;

pub(crate) fn majority(servers: usize) -> usize {
    servers / 2 + 1
}

/// The answers so far, by server.
pub(crate) struct Votes(Few<Option<Result<Reply>>>);

impl Votes {
    /// Collects answers until all are in or `decided` says that the rest cannot matter.
    pub(crate) async fn collect(
        requests: impl IntoIterator<Item = impl Future<Output = Result<Reply>>>,
        decided: impl Fn(&Self) -> bool,
    ) -> Self {
        let mut requests = requests.into_iter();
        if requests.size_hint().1 == Some(1)
            && let Some(only) = requests.next()
        {
            return Self(Few::from_buf([Some(only.await)]));
        }
        let numbered = requests.enumerate();
        let mut pending: FuturesUnordered<_> =
            numbered.map(|(server, request)| request.map(move |result| (server, result))).collect();
        let mut votes = Self(Few::from_elem(None, pending.len()));
        while let Some((server, result)) = pending.next().await {
            votes.0[server] = Some(result);
            if decided(&votes) {
                break;
            }
        }
        votes
    }

    pub(crate) fn quorum(&self) -> usize {
        majority(self.0.len())
    }

    /// The index and the reply's number of each server whose answer equals `yes`.
    pub(crate) fn voted(&self, yes: bool) -> impl Iterator<Item = (usize, i64)> {
        self.replies().filter(move |(_, reply)| reply.yes == yes).map(|(at, it)| (at, it.number))
    }

    /// The index and the reply of each server that has answered.
    pub(crate) fn replies(&self) -> impl Iterator<Item = (usize, &Reply)> {
        let votes = self.0.iter().enumerate();
        votes.filter_map(|(server, vote)| Some((server, vote.as_ref()?.as_ref().ok()?)))
    }

    pub(crate) fn pending(&self) -> impl Iterator<Item = usize> {
        self.0.iter().enumerate().filter_map(|(server, vote)| vote.is_none().then_some(server))
    }

    pub(crate) fn answered(&self) -> usize {
        self.0.iter().filter(|vote| matches!(vote, Some(Ok(_)))).count()
    }

    pub(crate) fn has_majority(&self) -> bool {
        self.voted(true).count() >= self.quorum()
    }

    /// Whether so many servers said no that a majority for yes is impossible.
    pub(crate) fn rejected(&self) -> bool {
        self.0.len() - self.voted(false).count() < self.quorum()
    }

    /// As [`rejected`](Self::rejected), without the servers that an earlier copy may have reached.
    pub(crate) fn rejected_at_first_try(&self) -> bool {
        let noes = self.replies().filter(|(_, reply)| !reply.yes && !reply.resent);
        self.0.len() - noes.count() < self.quorum()
    }

    /// The error to report when too few servers answered.
    pub(crate) fn failure(&self) -> Error {
        let errors = self.0.iter().filter_map(|vote| vote.as_ref()?.as_ref().err());
        let error = errors.min_by_key(|error| !error.is_transient()).cloned();
        let error =
            error.unwrap_or_else(|| Error::new(ErrorKind::Unreachable, "the others are down"));
        match self.0.len() {
            1 => error,
            servers => error.context(format_args!(
                "{} of {servers} servers answered, and {} are needed to agree",
                self.answered(),
                self.quorum()
            )),
        }
    }
}
