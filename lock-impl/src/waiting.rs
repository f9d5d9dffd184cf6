//! The waiting loop of every kind of lock.
//!
//! Pub/sub messages only cut latency. A waiter also retries when the holder's lease ends, and at
//! the poll interval, so a lost message cannot stall it.

use std::pin::pin;
use std::time::Duration;

use crate::admission::Admission;
use crate::error::{Delivery, Error, ErrorKind, Result, RetryAction};
use crate::local_queue::Turn;
use crate::lock_spec::{Callback, LockKind, LockSpec};
use crate::quorum_lease::{Attempt, QuorumLease};
use crate::runtime::{self, Instant};
use crate::settings::Settings;
use crate::wakeup::{Wakeup, Woken};

/// How long an attempt in flight may go on after the wait has ended.
const GRACE: Duration = Duration::from_millis(500);
/// A hold's age is estimated from our own lease, so a holder with a longer lease never seems to
/// age. The limit stops us from probing such a hold for ever.
const MAX_LONG_HOLD_PROBES: u32 = 3;
/// How long a client that has just released a lock lets other clients' waiters go first.
const HEAD_START: Duration = Duration::from_millis(2);
const FIRST_SPLIT_VOTE_PAUSE: Duration = Duration::from_millis(4);

#[derive(Clone, Copy)]
pub(crate) struct Wait {
    /// No attempt but the first begins after this.
    pub(crate) give_up: Option<Instant>,
    /// An attempt that is still unanswered at this time is cancelled, but not before `GRACE` is up.
    cut_off: Option<Instant>,
    /// No attempt goes on after this, whenever it began.
    latest: Option<Instant>,
    probes_long_holds: bool,
}

impl Wait {
    pub(crate) const FOREVER: Self =
        Self { give_up: None, cut_off: None, latest: None, probes_long_holds: false };

    pub(crate) fn of(duration: Duration) -> Self {
        let give_up = Instant::now().checked_add(duration);
        Self { give_up, cut_off: give_up, ..Self::FOREVER }
    }

    /// One attempt, which only the client's timeouts end.
    pub(crate) fn one_attempt() -> Self {
        Self { give_up: Some(Instant::now()), ..Self::FOREVER }
    }

    /// Makes the waiter also retry when a hold would count as long, to update the contention hints.
    pub(crate) fn probing_long_holds(self) -> Self {
        Self { probes_long_holds: true, ..self }
    }

    pub(crate) fn at_most(self, duration: Duration) -> Self {
        let limit = Instant::now() + duration;
        Self { give_up: Some(self.give_up.map_or(limit, |own| own.min(limit))), ..self }
    }

    pub(crate) fn is_over(self) -> bool {
        self.give_up.is_some_and(|give_up| give_up <= Instant::now())
    }

    /// Returns the pause before the next retry, or the error if it is permanent or no retry is
    /// left.
    pub(crate) fn retry(
        self,
        settings: &Settings,
        error: Error,
        failures: &mut u32,
    ) -> Result<Duration> {
        if !error.is_transient() || *failures >= settings.retry_attempts || self.is_over() {
            return Err(error);
        }
        *failures += 1;
        Ok(settings.retry_delay(*failures - 1))
    }

    /// Runs one exchange with Redis, cutting it off if it outlasts the wait.
    pub(crate) async fn run_with_cut_off<T>(
        self,
        settings: &Settings,
        exchange: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        let deadline = self.cut_off.map(|cut_off| cut_off.max(Instant::now() + grace(settings)));
        Self::run_until(self.latest.or(deadline), exchange).await
    }

    /// Runs many exchanges, which share one grace after the end of the wait.
    pub(crate) async fn run_all_with_cut_off<T>(
        self,
        specs: &[LockSpec],
        exchanges: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        let grace = specs.iter().map(|spec| grace(spec.first_client().settings())).max();
        let grace = grace.unwrap_or(GRACE);
        Self::run_until(self.cut_off.and_then(|end| end.checked_add(grace)), exchanges).await
    }

    async fn run_until<T>(
        deadline: Option<Instant>,
        exchange: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        let silence =
            || Error::new(ErrorKind::UnknownOutcome, "Redis had not answered when the wait ended");
        runtime::until(deadline, exchange).await.unwrap_or_else(|| Err(silence()))
    }
}

/// It includes the `WAIT` timeout, or missing replicas would be reported as a silent primary.
fn grace(settings: &Settings) -> Duration {
    GRACE + if settings.replica_acks > 0 { settings.replica_ack_timeout } else { Duration::ZERO }
}

pub(crate) async fn acquire(spec: &LockSpec, wait: Wait) -> Result<QuorumLease> {
    // Futures are pinned here and below, since each wrapper would otherwise hold a copy of them.
    let contending = pin!(contend(spec, wait));
    let outcome = spec.first_client().closing().run_until_cancelled(contending).await;
    outcome.unwrap_or_else(|| Err(Error::closed()))
}

async fn contend(spec: &LockSpec, mut wait: Wait) -> Result<QuorumLease> {
    let client = spec.first_client();
    let mut lease = QuorumLease::new(spec)?;
    let began = Instant::now();
    let timed = wait.give_up.filter(|&give_up| began < give_up && wait.cut_off == Some(give_up));
    // A waiter that times out in the local queue still needs an attempt, to get the right error.
    let turn = match !spec.kind.queues_locally() || spec.givers.is_some() || wait.is_over() {
        true => None,
        false => runtime::until(wait.give_up, pin!(client.local_queues().wait(&spec.name)))
            .await
            .transpose()?,
    };
    let mut admission = None;
    if let Some(give_up) = timed.filter(|_| turn.is_none()) {
        let admitted = Admission::wait(spec, began, give_up);
        let limit = give_up.max(Instant::now()).checked_add(grace(client.settings()));
        admission = Some(Box::pin(Wait::run_until(limit, admitted)).await?);
        // A waiter that is admitted late has used some of its grace.
        wait.latest = limit.filter(|_| wait.is_over());
    }
    let join_queue = !wait.is_over();
    let mut on_queued =
        spec.on_queued.as_ref().filter(|_| join_queue && spec.kind == LockKind::Fair);
    let (settings, hints) = (client.settings(), client.contention_hints());
    let mut wakeup = Wakeup::default();
    let (mut failures, mut refusals) = (0, 0);
    let error = loop {
        let attempt = wait.run_with_cut_off(settings, pin!(lease.attempt(join_queue))).await;
        if let (Some(admission), Ok(Attempt::Busy { .. })) = (admission.take(), &attempt) {
            admission.record_refusal();
        }
        let (error, pause) = match attempt {
            Ok(Attempt::Granted) => {
                hints.record_grant(&spec.name);
                return Ok(lease);
            }
            Ok(Attempt::Busy { .. }) if spec.givers.is_some() => break spec.not_handed_over(),
            Ok(Attempt::Busy { free_in }) => {
                // The hold's age is estimated by assuming that the holder's lease is as long as
                // ours.
                let age =
                    free_in.map_or(Duration::ZERO, |left| spec.options.lease.saturating_sub(left));
                let long_in = (spec.kind != LockKind::Fair)
                    .then(|| hints.record_refusal(&spec.name, age, lease.round_trip))
                    .flatten()
                    .filter(|_| wait.probes_long_holds && refusals < MAX_LONG_HOLD_PROBES);
                if let Some(Callback(notify)) = on_queued.take() {
                    notify();
                }
                (failures, refusals) = (0, refusals + 1);
                let pause = pause_while_busy(spec, free_in, refusals - 1);
                (spec.busy(), long_in.map_or(pause, |long_in| pause.min(long_in)))
            }
            // A lock-delay has a known end, so it uses up no retries.
            Err(error @ Error { retry_action: RetryAction::After(delay), .. }) => {
                failures = 0;
                (error, delay.min(settings.poll_interval))
            }
            Err(error) if error.is_transient() && failures < settings.retry_attempts => {
                tracing::debug!(%error, "attempt failed");
                failures += 1;
                (error, settings.retry_delay(failures - 1))
            }
            Err(error) => {
                if let Some(turn) = turn.as_ref().filter(|_| error.is_transient()) {
                    turn.report_outage(&error);
                }
                break error;
            }
        };
        if wait.is_over() {
            break error;
        }
        // A partly successful attempt is released, and the next one uses a new owner id. A fair
        // waiter keeps its id and its grant, since a new id would go to the back of the queue.
        match spec.kind {
            LockKind::Fair => {}
            LockKind::RedLock => lease = QuorumLease::new(spec)?,
            // A taker keeps them too, since the giver's id is gone.
            _ if error.delivery == Delivery::Ran && spec.givers.is_none() => {
                Box::pin(std::mem::replace(&mut lease, QuorumLease::new(spec)?).abandon()).await
            }
            _ => {}
        }
        let is_busy = error.kind() == ErrorKind::Busy;
        for (index, node_lease) in lease.node_leases.iter().enumerate().filter(|_| is_busy) {
            wakeup.subscribe(index, node_lease.primary(), || node_lease.channel());
        }
        turn.iter().for_each(|turn| turn.set_notify(wakeup.notify()));
        match runtime::until(wait.give_up, pin!(wakeup.sleep(is_busy, pause))).await {
            Some(Woken::ByMessage) => {
                refusals = 0;
                if let Some(turn) = turn.as_ref().filter(|_| !wait.probes_long_holds) {
                    let yielding = yield_to_others(turn, &wakeup, HEAD_START + lease.round_trip);
                    runtime::until(wait.give_up, pin!(yielding)).await;
                }
            }
            Some(Woken::ByTimer) => {}
            None => break error,
        }
    };
    if join_queue && spec.kind == LockKind::Fair && error.kind() == ErrorKind::Busy {
        // Under overload, the first waiter is always one whose wait is just ending. If it left
        // without taking a free lock, the lock would pass down the queue and never be granted.
        match Box::pin(wait.run_with_cut_off(settings, lease.attempt(false))).await {
            Ok(Attempt::Granted) => return Ok(lease),
            Ok(Attempt::Busy { .. }) | Err(_) => return Err(error),
        }
    }
    if !matches!(error.kind(), ErrorKind::Unreachable | ErrorKind::UnknownOutcome) {
        Box::pin(lease.abandon()).await;
    }
    Err(error)
}

/// Redis notifies subscribers in a fixed order, so the same client would always win. A client that
/// has had the lock therefore lets one release pass for each other client that was waiting. It asks
/// all the same if no further release follows within `head_start`, since they may have left.
async fn yield_to_others(turn: &Turn<'_>, wakeup: &Wakeup, head_start: Duration) {
    while turn.should_yield() {
        if let Woken::ByTimer = wakeup.sleep(true, head_start).await {
            return;
        }
    }
}

fn pause_while_busy(spec: &LockSpec, free_in: Option<Duration>, refusals: u32) -> Duration {
    let settings = spec.first_client().settings();
    let poll = match spec.kind {
        // Each attempt also renews the waiter's place in the queue.
        LockKind::Fair => settings.poll_interval.min(settings.waiter_timeout / 3),
        // After a split vote nobody holds the lock, so nobody will announce its release.
        LockKind::RedLock => {
            runtime::backoff(FIRST_SPLIT_VOTE_PAUSE, settings.poll_interval, refusals)
        }
        _ => settings.poll_interval,
    };
    free_in.map_or(poll, |free_in| poll.min(free_in + Duration::from_millis(1)))
}
