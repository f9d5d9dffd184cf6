//! Tries until the lock is granted, the wait is over, or the caller cancels.

use std::time::{Duration, Instant};

use tokio::time::{sleep, timeout_at};
use tokio_util::sync::CancellationToken;

use super::counted::Listener;
use super::hold::Level;
use super::owner::{Attempt, Owner};
use super::{Bug, Family, queued};
use crate::driver::{Error, Hold};

const PAUSE_BEFORE_RESEND: Duration = Duration::from_millis(50);

pub(super) async fn contend(
    mut owner: Owner,
    wait: Duration,
    on_queued: impl Fn(),
    cancelled: CancellationToken,
) -> Result<Level, Error> {
    let (family, give_up) = (owner.lock.spec.family, Instant::now() + wait);
    let (mut listener, mut is_first) = (Listener::default(), true);
    let outcome = loop {
        let sent = Instant::now();
        let (refusal, pause) = match owner.attempt(is_first).await {
            Ok(Attempt::Granted { token }) => break grant(&owner, token, sent),
            Ok(Attempt::Busy(pause)) => (Error::Busy, pause),
            Err(error) if family == Family::Counted => {
                (Error::Unknown(error.to_string()), PAUSE_BEFORE_RESEND)
            }
            Err(error) => break Err(Error::Unknown(error.to_string())),
        };
        if std::mem::take(&mut is_first) && family == Family::Queued {
            on_queued();
        }
        let pause_or_message = async {
            match (family, &refusal) {
                (Family::Counted, Error::Busy) => listener.sleep(&owner, pause).await,
                _ => sleep(pause).await,
            }
        };
        let woken =
            cancelled.run_until_cancelled(timeout_at(give_up.into(), pause_or_message)).await;
        if !matches!(woken, Some(Ok(()))) || Instant::now() >= give_up {
            break Err(refusal);
        }
    };
    tokio::spawn(listener.close(owner.clone()));
    match outcome {
        Ok(level) if cancelled.is_cancelled() && owner.has(Bug::ZombieWatchdog) => {
            std::mem::forget(level);
            Err(Error::Failed("cancelled".into()))
        }
        Err(Error::Busy) if family == Family::Queued => match queued::withdraw(&owner).await {
            Ok(()) => Err(Error::Busy),
            Err(error) => Err(Error::Unknown(error.to_string())),
        },
        outcome => outcome,
    }
}

fn grant(owner: &Owner, token: Option<u64>, sent: Instant) -> Result<Level, Error> {
    let lease_began = if owner.has(Bug::LateGrant) { Instant::now() } else { sent };
    let level = Level::outermost(owner.clone(), token, lease_began);
    match level.deadline() > Some(Instant::now()) {
        true => Ok(level),
        false => Err(Error::Unknown("the grant came after its lease had ended".into())),
    }
}
