//! The waiting loop of every kind of lock.
//!
//! Messages only make it quicker. It also tries again when the holder's lease ends, and at a
//! slow poll, so progress never depends on a message.

use std::time::Duration;

use crate::alarm::{Alarm, Woken};
use crate::error::{Error, ErrorKind, Fate, Result};
use crate::part::{Callback, Kind, Part};
use crate::runtime::{self, Instant};
use crate::settings::Settings;
use crate::stake::{Attempt, Stake};
use crate::turnstile::Turn;

/// How long an attempt may run although the wait is over.
const GRACE: Duration = Duration::from_millis(500);
/// Few, since a holder with a longer lease than ours never seems to age.
const LOOKS_FOR_A_LONG_HOLD: u32 = 3;
/// For the waiters of other clients, after this one has had the lock.
const HEAD_START: Duration = Duration::from_millis(1);
const FIRST_SPLIT_VOTE_PAUSE: Duration = Duration::from_millis(4);

#[derive(Clone, Copy)]
pub(crate) struct Wait {
    /// No attempt but the first begins after this.
    pub(crate) give_up: Option<Instant>,
    /// An attempt still unanswered at this time is cut off, once it has had its grace.
    cut_off: Option<Instant>,
    looks_for_long_holds: bool,
}

impl Wait {
    pub(crate) const FOREVER: Self =
        Self { give_up: None, cut_off: None, looks_for_long_holds: false };

    pub(crate) fn of(duration: Duration) -> Self {
        let give_up = Instant::now().checked_add(duration);
        Self { give_up, cut_off: give_up.filter(|_| !duration.is_zero()), ..Self::FOREVER }
    }

    /// Also tries again once a hold would count as long, for the client's sightings to show it.
    pub(crate) fn looking_for_long_holds(self) -> Self {
        Self { looks_for_long_holds: true, ..self }
    }

    pub(crate) fn at_most(self, duration: Duration) -> Self {
        let limit = Instant::now() + duration;
        Self { give_up: Some(self.give_up.map_or(limit, |own| own.min(limit))), ..self }
    }

    pub(crate) fn is_over(self) -> bool {
        self.give_up.is_some_and(|give_up| give_up <= Instant::now())
    }

    /// Gives an outage the client's retries: returns the pause before the next, or else the error.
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
    pub(crate) async fn bound<T>(
        self,
        settings: &Settings,
        exchange: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        // A WAIT that is cut off would pass missing replicas off as a silent primary.
        let grace = GRACE
            + if settings.replica_acks > 0 { settings.replica_ack_timeout } else { Duration::ZERO };
        let deadline = self.cut_off.map(|cut_off| cut_off.max(Instant::now() + grace));
        let silence =
            || Error::new(ErrorKind::UnknownOutcome, "Redis had not answered when the wait ended");
        runtime::until(deadline, exchange).await.unwrap_or_else(|| Err(silence()))
    }
}

pub(crate) async fn acquire(part: &Part, wait: Wait) -> Result<Stake> {
    let contending = part.home().closing().run_until_cancelled(contend(part, wait));
    contending.await.unwrap_or_else(|| Err(Error::closed()))
}

async fn contend(part: &Part, wait: Wait) -> Result<Stake> {
    let mut stake = Stake::new(part)?;
    // A waiter whose time runs out in line still makes one attempt, to learn why it failed.
    let turn = match !part.kind.lines_up_locally() || wait.is_over() {
        true => None,
        false => runtime::until(wait.give_up, part.home().turnstiles().wait(&part.name))
            .await
            .transpose()?,
    };
    let join_queue = !wait.is_over();
    let mut on_queued = part.on_queued.as_ref().filter(|_| join_queue && part.kind == Kind::Fair);
    let settings = part.home().settings();
    let mut alarm = Alarm::default();
    let (mut failures, mut refusals) = (0, 0);
    let error = loop {
        let (error, pause) = match wait.bound(settings, stake.attempt(join_queue)).await {
            Ok(Attempt::Granted) => {
                part.home().sightings().granted(&part.name);
                return Ok(stake);
            }
            Ok(Attempt::Busy { free_in }) => {
                // Judged by how much of a lease like ours is gone.
                let age =
                    free_in.map_or(Duration::ZERO, |left| part.terms.lease.saturating_sub(left));
                let long_in = (part.kind != Kind::Fair)
                    .then(|| part.home().sightings().refused(&part.name, age, stake.round_trip))
                    .flatten()
                    .filter(|_| wait.looks_for_long_holds && refusals < LOOKS_FOR_A_LONG_HOLD);
                if let Some(Callback(notify)) = on_queued.take() {
                    notify();
                }
                (failures, refusals) = (0, refusals + 1);
                let pause = pause_while_busy(part, free_in, refusals - 1);
                (part.busy(), long_in.map_or(pause, |long_in| pause.min(long_in)))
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
        // What an attempt won in part is given back, and the next one goes by a new owner id. A
        // fair waiter keeps both: the id is its place in line, and its turn has come.
        match part.kind {
            Kind::Fair => {}
            Kind::Quorum => stake = Stake::new(part)?,
            _ if error.fate == Fate::Ran => {
                Box::pin(std::mem::replace(&mut stake, Stake::new(part)?).abandon()).await
            }
            _ => {}
        }
        let is_busy = error.kind() == ErrorKind::Busy;
        for (index, claim) in stake.claims.iter().enumerate().filter(|_| is_busy) {
            alarm.listen(index, claim.primary(), || claim.channel());
        }
        turn.iter().for_each(|turn| turn.hang(&alarm.bell));
        match runtime::until(wait.give_up, alarm.sleep(is_busy, pause)).await {
            Some(Woken::ByMessage) => {
                refusals = 0;
                // Redis tells its subscribers in a fixed order, so the same client would always win.
                if !wait.looks_for_long_holds && turn.as_ref().is_some_and(Turn::gives_way) {
                    runtime::until(wait.give_up, runtime::sleep(HEAD_START + stake.round_trip))
                        .await;
                }
            }
            Some(Woken::ByTimer) => {}
            None => break error,
        }
    };
    if !matches!(error.kind(), ErrorKind::Unreachable | ErrorKind::UnknownOutcome) {
        Box::pin(stake.abandon()).await;
    }
    Err(error)
}

fn pause_while_busy(part: &Part, free_in: Option<Duration>, refusals: u32) -> Duration {
    let settings = part.home().settings();
    let poll = match part.kind {
        // Each attempt also renews the waiter's place in the queue.
        Kind::Fair => settings.poll_interval.min(settings.waiter_timeout / 3),
        // After a split vote nobody holds the lock, so nobody will announce its release.
        Kind::Quorum => runtime::backoff(FIRST_SPLIT_VOTE_PAUSE, settings.poll_interval, refusals),
        _ => settings.poll_interval,
    };
    free_in.map_or(poll, |free_in| poll.min(free_in + Duration::from_millis(1)))
}
