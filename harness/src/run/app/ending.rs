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
            if load.process.is_gone() && note.doubts.is_empty() {
                note.warnings.push(
                    "`load` ended before the run did, so the last faults may have met no work"
                        .to_owned(),
                );
            }
            load.process.terminate(GRACE).await;
            self.await_quiet(Instant::now() + limit).await;
        }
        let stops = self.copies.iter().map(|copy| stop_between_holds(copy, Instant::now() + limit));
        let were_idle = join_all(stops).await;
        for (index, _) in were_idle.into_iter().enumerate().filter(|(_, was_idle)| !was_idle) {
            note.warnings.push(format!(
                "copy {} still held a lock when it got SIGTERM at the end, so the check may have seen unfinished work",
                worker_name(index)
            ));
        }
    }

    async fn await_quiet(&self, deadline: Instant) {
        let mut holds = None;
        while Instant::now() < deadline && holds != Some(self.watch.ledger().holds) {
            holds = Some(self.watch.ledger().holds);
            sleep(QUIET).await;
        }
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
