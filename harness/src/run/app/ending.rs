//! Stops an app so that its check finds no work that the harness itself cut short.

use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::join_all;
use lockstorm_protocol::history::AppNote;
use tokio::time::{Instant, sleep};

use super::Started;
use super::director::MONITOR_LAG;
use crate::app::{AppCopy, Job};
use crate::nemesis::Host;
use crate::setup::worker_name;

/// How long a command has to end, once it has been asked to.
const GRACE: Duration = Duration::from_secs(5);
/// An app whose load has ended is done once it has taken no lock for this long.
const QUIET: Duration = Duration::from_millis(500);
const POLL: Duration = Duration::from_millis(1);

impl Started<'_> {
    /// Says how the load ended, if that was by itself and not with success.
    pub(super) fn failure_of_the_load(&self) -> Option<String> {
        let load = self.load.as_ref()?;
        let status = load.process.exit().now_or_never()?.filter(|status| !status.success())?;
        Some(format!(
            "`load` {}; it must go on when a copy fails or does not answer. Its output is in logs/load.log",
            Job::ending(status)
        ))
    }

    pub(super) async fn stop(&self, note: &mut AppNote) {
        let limit = self.scenario.knobs.past_the_lease() + GRACE;
        if let Some(load) = &self.load {
            note.doubts.extend(self.failure_of_the_load());
            note.cut_short = !note.doubts.is_empty();
            if !note.cut_short && self.has_load_ended() {
                let is_early = self.last_grant() < self.scenario.knobs.time_limit / 2;
                let list = if is_early { &mut note.doubts } else { &mut note.warnings };
                list.push(
                    "`load` ended before the faults did; have it go on until it is stopped"
                        .to_owned(),
                );
            }
            load.process.terminate(GRACE).await;
            if !self.await_quiet(Instant::now() + limit).await {
                note.cut_short = true;
                note.warnings.push("the app was still at work when it was stopped".to_owned());
            }
        }
        let stops = self.copies.iter().map(|copy| stop_between_holds(copy, Instant::now() + limit));
        let were_idle = join_all(stops).await;
        for (index, _) in were_idle.into_iter().enumerate().filter(|(_, was_idle)| !was_idle) {
            note.cut_short = true;
            note.warnings.push(format!(
                "copy {} still held a lock when it got SIGTERM at the end, so the check may have seen unfinished work",
                worker_name(index)
            ));
        }
    }

    pub(super) fn has_load_ended(&self) -> bool {
        self.load.as_ref().is_some_and(|load| load.process.is_gone())
    }

    fn last_grant(&self) -> Duration {
        let ledger = self.watch.ledger();
        let grants = self.copies.iter().flat_map(|copy| ledger.grants_of(copy.index));
        Duration::from_nanos(grants.map(|(_, time)| time).max().unwrap_or(0))
    }

    /// Returns false if the app goes on taking locks.
    async fn await_quiet(&self, deadline: Instant) -> bool {
        let mut holds = None;
        while Instant::now() < deadline && holds != Some(self.watch.ledger().holds) {
            holds = Some(self.watch.ledger().holds);
            sleep(QUIET).await;
        }
        Instant::now() < deadline
    }

    pub(super) fn totals(&self, note: AppNote) -> AppNote {
        let ledger = self.watch.ledger();
        let commands = self.copies.iter().map(|copy| ledger.commands_of(copy.index)).sum();
        AppNote {
            commands,
            holds: ledger.holds,
            outlived: ledger.outlived,
            contended: ledger.is_contended,
            ..note
        }
    }
}

/// It is frozen while the monitor catches up, so that it takes no lock unseen. Returns whether it
/// held none.
async fn stop_between_holds(copy: &AppCopy, deadline: Instant) -> bool {
    let mut is_idle = false;
    while !is_idle && Instant::now() < deadline {
        if !copy.holds_a_lock() {
            copy.pause();
            sleep(MONITOR_LAG * 5).await;
            is_idle = !copy.holds_a_lock();
        }
        if !is_idle {
            copy.resume();
            sleep(POLL).await;
        }
    }
    copy.process().terminate(GRACE).await;
    is_idle
}
