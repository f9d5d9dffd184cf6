//! Metrics and log events. Lock names go only to logs, since metric labels must be few.

use std::time::Duration;

use crate::error::Error;
use crate::hold::Loss;

pub(crate) fn acquire_ended(waited: Duration, error: Option<&Error>) {
    let outcome = error.map_or("granted", |error| error.kind().label());
    // A literal label costs no allocation.
    let histogram = match error {
        None => metrics::histogram!("lockstorm_acquire_seconds", "outcome" => "granted"),
        Some(_) => metrics::histogram!("lockstorm_acquire_seconds", "outcome" => outcome),
    };
    histogram.record(waited);
    tracing::debug!(?waited, outcome, "acquire ended");
}

pub(crate) fn released(held: Duration) {
    metrics::histogram!("lockstorm_hold_seconds").record(held);
}

pub(crate) fn lost(lock: &str, loss: Loss) {
    let reason = match loss {
        Loss::Expired => "expired",
        Loss::Vanished => "vanished",
        Loss::HeldTooLong => "held too long",
        Loss::Released => return,
    };
    metrics::counter!("lockstorm_losses_total", "reason" => reason).increment(1);
    tracing::warn!(lock, reason, "lock lost");
}

pub(crate) fn renewal_failed(lock: &str, error: &Error) {
    metrics::counter!("lockstorm_renewal_failures_total", "kind" => error.kind().label())
        .increment(1);
    tracing::debug!(lock, %error, "renewal failed; trying again");
}

pub(crate) fn not_released(lock: &str, error: &Error) {
    tracing::warn!(lock, %error, "not released; it expires with its lease");
}
