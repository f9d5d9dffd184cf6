//! One owner's stake in one lock key on one deployment.
//!
//! An owner id is never used again once its release has been sent. That is what makes a delayed
//! or repeated release harmless.

mod calls;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use parking_lot::Mutex;

use crate::client::Client;
use crate::error::{Error, ErrorKind, Fate, Result};
use crate::layout::Layout;
use crate::net::{Call, Node, Reply};
use crate::part::{Kind, Part};
use crate::runtime::{self, Finish, Instant};
use crate::settings::Terms;
use crate::telemetry;

/// An unanswered acquire can arrive as late as the network heals, whatever the lease.
const CHASE_UNANSWERED_FOR: Duration = Duration::from_secs(60);

pub(crate) struct Claim {
    pub(crate) client: Client,
    pub(crate) terms: Terms,
    pub(crate) id: u64,
    pub(crate) owner: String,
    kind: Kind,
    writer: Option<Arc<str>>,
    /// For leased permits: what their ids begin with.
    stem: [u8; 12],
    /// For counted permits: its release is to leave them taken.
    is_forgotten: AtomicBool,
    layout: Layout,
    /// Locked for the length of each command, so that a release follows the acquire it undoes.
    trace: tokio::sync::Mutex<Trace>,
    release_begun: AtomicBool,
    tenure: Mutex<Tenure>,
}

/// What Redis may have under this owner's id.
#[derive(Default)]
struct Trace {
    written: bool,
    unanswered: bool,
    /// The token counter, as the latest grant left it.
    counter: Option<u64>,
}

#[derive(Clone, Copy, Eq, Ord, PartialEq, PartialOrd)]
pub(crate) enum Tenure {
    /// The server said, by this time, that this owner does not hold the key.
    Denied(Instant),
    Unconfirmed,
    Until(Instant),
}

impl Claim {
    pub(crate) fn new(client: &Client, part: &Part) -> Result<Arc<Self>> {
        let (id, mut owner) = client.next_owner();
        if part.kind == Kind::Write {
            owner += ":write";
        }
        Ok(Arc::new(Self {
            layout: client.layout(&part.name)?,
            client: client.clone(),
            terms: part.terms,
            kind: part.kind,
            writer: part.writer.clone(),
            stem: if let Kind::Leased(_) = part.kind { runtime::random_bytes() } else { [0; 12] },
            is_forgotten: AtomicBool::new(false),
            id,
            owner,
            trace: tokio::sync::Mutex::default(),
            release_begun: AtomicBool::new(false),
            tenure: Mutex::new(Tenure::Unconfirmed),
        }))
    }

    pub(crate) fn tenure(&self) -> Tenure {
        *self.tenure.lock()
    }

    /// Takes in the answer to an acquire or renewal that was sent no earlier than `sent`.
    pub(crate) fn confirm(&self, sent: Instant, held: bool) {
        if !held {
            return self.deny();
        }
        let mut tenure = self.tenure.lock();
        *tenure = Tenure::Until(self.terms.valid_until(sent)).max(*tenure);
    }

    pub(crate) fn deny(&self) {
        *self.tenure.lock() = Tenure::Denied(Instant::now());
    }

    pub(crate) fn forget(&self) {
        self.is_forgotten.store(true, Ordering::Release);
    }

    pub(crate) fn primary(&self) -> Result<Arc<Node>> {
        self.client.router().primary(self.layout.slot)
    }

    pub(crate) fn is_down(&self) -> bool {
        self.primary().map_or(true, |node| node.is_down())
    }

    /// A yes carries the token; a no, the milliseconds until it is worth asking again.
    pub(crate) fn acquire(self: &Arc<Self>, join_queue: bool) -> Finish<Result<Reply>> {
        let claim = Arc::clone(self);
        self.client.tasks().finish(async move {
            let mut trace = claim.trace.lock().await;
            claim.refuse_if_released()?;
            let sent = Instant::now();
            let result = claim.client.router().call(&claim.acquire_call(join_queue)).await;
            match &result {
                Ok(reply) => {
                    trace.written = reply.yes || (join_queue && claim.kind == Kind::Fair);
                    trace.unanswered |= reply.resent;
                    trace.counter = u64::try_from(reply.number).ok().filter(|_| reply.yes);
                    claim.confirm(sent, reply.yes);
                }
                Err(error) => {
                    trace.written |= error.fate > Fate::NotRun;
                    trace.unanswered |= error.fate == Fate::Unanswered;
                }
            }
            result
        })
    }

    pub(crate) fn raise_token(self: &Arc<Self>, token: u64) -> Finish<Result<Reply>> {
        self.send_if_written(move |claim, trace| {
            // Only a key's holder moves its counter. So if the counter was lower when this owner
            // got the key, and no stray acquire can have got it again, finding the token already
            // there means that this very command is being repeated.
            let may_repeat = !trace.unanswered && trace.counter.is_some_and(|seen| seen < token);
            claim.raise_token_call(token, may_repeat)
        })
    }

    pub(crate) fn set_count(self: &Arc<Self>, count: u32) -> Finish<Result<Reply>> {
        if self.is_down() {
            // Reentries must not pile up behind a silent server for the sake of a count.
            let skipped = Error::new(ErrorKind::Unreachable, "the server is down");
            return self.client.tasks().finish(std::future::ready(Err(skipped)));
        }
        match self.set_count_call(count) {
            Some(call) => self.send_if_written(|_, _| call),
            None => self.client.tasks().finish(std::future::ready(Ok(Reply::yes()))),
        }
    }

    fn send_if_written(
        self: &Arc<Self>,
        call: impl FnOnce(&Self, &Trace) -> Call + Send + 'static,
    ) -> Finish<Result<Reply>> {
        let claim = Arc::clone(self);
        self.client.tasks().finish(async move {
            let trace = claim.trace.lock().await;
            claim.refuse_if_released()?;
            match trace.written {
                true => claim.client.router().call(&call(&claim, &trace)).await,
                false => Ok(Reply::NO),
            }
        })
    }

    fn refuse_if_released(&self) -> Result<()> {
        match self.release_begun.load(Ordering::Acquire) {
            true => Err(Error::new(ErrorKind::Closed, "the lock has been released")),
            false => Ok(()),
        }
    }

    /// Removes every trace of this owner, retrying in the background if the first try fails.
    /// A yes means that the owner held the key, or that an unanswered copy may have freed it.
    /// Returns `None` if the release has been begun before.
    pub(crate) fn release(self: &Arc<Self>, announce: bool) -> Option<Finish<Result<Reply>>> {
        if self.release_begun.swap(true, Ordering::AcqRel) {
            return None;
        }
        let claim = Arc::clone(self);
        Some(self.client.tasks().finish(async move {
            let Trace { written, unanswered, .. } = *claim.trace.lock().await;
            if !written && !unanswered {
                return Ok(Reply::NO);
            }
            let call = claim.release_call(announce, unanswered);
            let first_asked = claim.primary().ok();
            match claim.client.router().call(&call).await {
                Ok(reply) if reply.resent && !reply.yes => claim.judge_resent_release(first_asked),
                Ok(reply) => Ok(reply),
                Err(error) if error.is_transient() => {
                    let tasks = claim.client.tasks().clone();
                    tasks.spawn_owed(claim.keep_releasing(call, unanswered));
                    Err(error)
                }
                Err(error) => {
                    telemetry::not_released(&claim.layout.lock, &error);
                    Err(error)
                }
            }
        }))
    }

    /// The second copy of a release found nothing to free. On the same server the first copy
    /// did it; on a new primary the grant may just as well have been lost.
    fn judge_resent_release(&self, first_asked: Option<Arc<Node>>) -> Result<Reply> {
        match first_asked.zip(self.primary().ok()) {
            Some((then, now)) if Arc::ptr_eq(&then, &now) => Ok(Reply::yes()),
            _ => Err(Error::new(
                ErrorKind::UnknownOutcome,
                "the lock is free, but a failover may have lost it before its release",
            )),
        }
    }

    async fn keep_releasing(self: Arc<Self>, call: Call, unanswered: bool) {
        let chase = if unanswered { CHASE_UNANSWERED_FOR } else { Duration::ZERO };
        let give_up = Instant::now() + self.terms.lease + chase;
        for retry in 0.. {
            let pause = runtime::sleep(self.client.settings().retry_delay(retry));
            let last_try = self.client.closing().run_until_cancelled(pause).await.is_none();
            match self.client.router().call(&call).await {
                Ok(_) => return,
                Err(error) if last_try || !error.is_transient() || Instant::now() >= give_up => {
                    return telemetry::not_released(&self.layout.lock, &error);
                }
                Err(_) => {}
            }
        }
    }
}
