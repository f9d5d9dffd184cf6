//! Tries until the lock is granted, the wait is over, or the caller cancels.

use std::time::{Duration, Instant};

use tokio::time::{sleep, timeout_at};
use tokio_util::sync::CancellationToken;

use super::claim::{Attempt, Claim};
use super::counted::Listener;
use super::hold::Level;
use super::queued;
use crate::driver::hosted::{Entry, Refusal};
use crate::scenario::Family;
use crate::scenario::LockKind::{BrokenLateGrant, BrokenZombieWatchdog};

const PAUSE_BEFORE_RESEND: Duration = Duration::from_millis(50);

pub(super) async fn contend(
    mut claim: Claim,
    wait: Duration,
    on_queued: impl Fn(),
    cancelled: CancellationToken,
) -> Result<Level, Refusal> {
    let (family, give_up) = (claim.lock.family, Instant::now() + wait);
    let (mut listener, mut is_first) = (Listener::default(), true);
    let outcome = loop {
        let sent = Instant::now();
        let (refusal, pause) = match claim.attempt(is_first).await {
            Ok(Attempt::Granted { token }) => break grant(&claim, token, sent),
            Ok(Attempt::Busy(pause)) => (Refusal::Busy, pause),
            Err(error) if family == Family::Counted => {
                (Refusal::Unknown(error.to_string()), PAUSE_BEFORE_RESEND)
            }
            Err(error) => break Err(Refusal::Unknown(error.to_string())),
        };
        if std::mem::take(&mut is_first) && family == Family::Queued {
            on_queued();
        }
        let nap = async {
            match (family, &refusal) {
                (Family::Counted, Refusal::Busy) => listener.sleep(&claim, pause).await,
                _ => sleep(pause).await,
            }
        };
        let woken = cancelled.run_until_cancelled(timeout_at(give_up.into(), nap)).await;
        if !matches!(woken, Some(Ok(()))) || Instant::now() >= give_up {
            break Err(refusal);
        }
    };
    tokio::spawn(listener.close(claim.clone()));
    match outcome {
        Ok(level) if cancelled.is_cancelled() && claim.is(BrokenZombieWatchdog) => {
            std::mem::forget(level);
            Err(Refusal::Failed("cancelled".into()))
        }
        Err(Refusal::Busy) if family == Family::Queued => match queued::withdraw(&claim).await {
            Ok(()) => Err(Refusal::Busy),
            Err(error) => Err(Refusal::Unknown(error.to_string())),
        },
        outcome => outcome,
    }
}

fn grant(claim: &Claim, token: Option<u64>, sent: Instant) -> Result<Level, Refusal> {
    let lease_began = if claim.is(BrokenLateGrant) { Instant::now() } else { sent };
    let level = Level::outermost(claim.clone(), token, lease_began);
    match level.deadline() > Instant::now() {
        true => Ok(level),
        false => Err(Refusal::Unknown("the grant came after its lease had ended".into())),
    }
}
