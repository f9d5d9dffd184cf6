//! What the clients do while each fault is in force.

use std::time::Duration;

use lockstorm_protocol::driver::LIVENESS_BOUND;
use lockstorm_protocol::history::{FaultNote, Note};
use tokio::time::{Instant, sleep};

use super::clients::Open;
use super::{Flow, Play, Stop};
use crate::explore::injector::State;
use crate::explore::schedule::{Fault, Phase, Point, Schedule};
use crate::explore::trace::{FIRST, Manner, RIVAL, Symptom, THIRD};
use crate::worker::progress_limit;

/// Whether the client's other commands are held back too, as they are when it is cut off.
pub(super) fn stalls(fault: Fault) -> bool {
    matches!(fault, Fault::Kill | Fault::Delay { .. } | Fault::Interleave | Fault::LateReply)
}

impl Play<'_> {
    pub(super) async fn fault(&mut self, point: &Point, fault: Fault) -> Flow {
        self.injector.state.send_modify(|state| state.aim = Some((point.clone(), fault)));
        let (phase, mut open) = (point.phase, self.lead_up_to(point.phase).await?);
        self.spring(open.as_ref()).await?;
        // An interleaving is no fault, and excuses nothing.
        let is_noted = fault != Fault::Interleave;
        if is_noted {
            let schedule = Schedule::Fault { at: point.clone(), fault };
            let description = schedule.title(self.subject.scenario.layout());
            let note = FaultNote { fault: fault.name(), description, ..FaultNote::default() };
            self.recorder.note(&Note::Start(note));
        }
        let struck = self.strike(point, fault, &mut open).await;
        if struck.is_ok() {
            self.heal();
        }
        if is_noted && struck.is_ok() {
            self.recorder.note(&Note::Stop { fault: fault.name() });
            self.recorder.note(&Note::Healed);
        }
        struck?;
        if let (Fault::Interleave, Phase::Wait, Some(open)) = (fault, phase, &open) {
            self.expect_a_wake_up(open).await?;
        }
        self.aftermath(phase, fault, open).await
    }

    async fn spring(&self, open: Option<&Open>) -> Flow {
        let has_sprung = |state: &State| state.trace.sprung.is_some();
        let is_over =
            |state: &State| open.is_some_and(|it| state.trace.calls[it.call].end.is_some());
        self.sees(self.subject.patience(), |state| has_sprung(state) || is_over(state)).await;
        // A call may end before its last command comes.
        match self.sees(self.part(30), has_sprung).await {
            true => Ok(()),
            false => Err(Stop::Unmet("its command was not sent")),
        }
    }

    fn heal(&self) {
        self.injector.state.send_modify(|state| (state.aim, state.stalls) = (None, false));
    }

    /// Gives the first client time to go on, until its call ends.
    pub(super) async fn let_it_react(&self, open: Option<&Open>, limit: Duration) {
        if let Some(open) = open {
            self.is_answered(open, limit).await;
        }
        self.settle(FIRST).await;
    }

    async fn strike(&mut self, point: &Point, fault: Fault, open: &mut Option<Open>) -> Flow {
        let phase = point.phase;
        match fault {
            Fault::Kill => {
                // The command may be on its way to the servers that the fault spares.
                sleep(self.part(u32::from(self.subject.servers() > 1) * 3)).await;
                self.injector.state.send_modify(|state| state.is_first_dead = true);
                self.remark("The harness kills client A");
                self.sessions[FIRST].kill().await;
                *open = None;
                self.retire(FIRST).await?;
            }
            Fault::Interleave if phase == Phase::Wait => self.wake().await?,
            Fault::Interleave => {
                self.call(if phase == Phase::Wake { THIRD } else { RIVAL }, Phase::Try).await?;
                self.let_other_connections_go_first(open.as_ref()).await;
            }
            Fault::Delay { .. } | Fault::LateReply => {
                self.let_go(RIVAL).await?;
                if phase != Phase::Renew {
                    sleep(self.part(102)).await;
                }
                self.take(RIVAL).await?;
                self.settle(RIVAL).await;
                if fault == (Fault::Delay { rival_leaves: true }) {
                    self.let_go(RIVAL).await?;
                    self.settle(RIVAL).await;
                }
                self.let_other_connections_go_first(open.as_ref()).await;
            }
            Fault::ServerDown { .. } | Fault::Error { lasts: true, .. }
                if phase == Phase::Acquire && point.servers.len() < self.subject.quorum() =>
            {
                self.expect_a_grant(open.take()).await?;
                self.contend(Duration::ZERO, self.pause()).await?;
            }
            Fault::Error { lasts: true, .. } => self.take(RIVAL).await?,
            Fault::Reset | Fault::Error { .. } => {
                self.let_it_react(open.as_ref(), self.part(30)).await
            }
            Fault::Cancel => self.cancel(open).await?,
            Fault::DropReply | Fault::ServerDown { .. } => match open {
                None => _ = self.keep_trying(RIVAL, self.part(150), self.pause()).await?,
                Some(open) => {
                    self.let_go(RIVAL).await?;
                    if self.is_answered(open, self.part(125)).await && fault != Fault::DropReply {
                        self.call(RIVAL, Phase::Try).await?;
                    }
                }
            },
        }
        Ok(())
    }

    /// What the client has since sent on its other connections overtakes the command that is held.
    async fn let_other_connections_go_first(&self, open: Option<&Open>) {
        let has_others = |state: &State| {
            state
                .trace
                .of_worker(FIRST)
                .any(|it| !it.is_over && !it.is_aimed_at && it.ran.is_none())
        };
        // A client that does not wait for its subscription may be about to send more.
        let subscribes =
            self.injector.state.borrow().trace.aimed().is_some_and(|it| it.flags.subscribes);
        let has_others = self.sees(self.part(if subscribes { 15 } else { 0 }), has_others).await;
        self.injector.state.send_modify(|state| state.stalls = false);
        if let Some(open) = open.filter(|_| has_others) {
            self.is_answered(open, self.part(25)).await;
        }
    }

    /// The reply to the cancelled command must not pass for that of the next one.
    async fn cancel(&mut self, open: &mut Option<Open>) -> Flow {
        let other = self.injector.state.borrow().trace.names.other.clone();
        let holder = self.add_client(THIRD, &other);
        self.prepare(holder, Phase::Acquire).await?;
        self.remark("Client A cancels its acquire");
        open.iter().for_each(|open| open.cancel.cancel());
        let mut is_answered = false;
        if let Some(open) = open {
            is_answered = self.is_answered(open, self.part(25)).await;
        }
        if let Some(open) = open.take_if(|_| is_answered)
            && !self.finish(FIRST, open).await?.is_ok()
        {
            let lock = std::mem::replace(&mut self.clients[FIRST].key, other);
            let next = self.begin(FIRST, Phase::Try, Manner::Usual);
            self.is_answered(&next, self.part(15)).await;
            self.heal();
            self.finish(FIRST, next).await?;
            self.let_go(FIRST).await?;
            self.clients[FIRST].key = lock;
        }
        self.let_go(holder).await
    }

    /// A RedLock claims to grant while a minority of its servers is down.
    async fn expect_a_grant(&mut self, mut open: Option<Open>) -> Flow {
        let (began, limit) = (Instant::now(), progress_limit(&self.subject.scenario));
        loop {
            let call =
                open.take().unwrap_or_else(|| self.begin(FIRST, Phase::Acquire, Manner::Usual));
            let left = limit.saturating_sub(began.elapsed());
            if left.is_zero() || !self.is_answered(&call, left).await {
                return Err(self.show(Symptom::NoProgress));
            }
            if self.finish(FIRST, call).await?.is_ok() {
                return Ok(());
            }
            sleep(self.part(25)).await;
        }
    }

    /// Only a lease that is longer than the bound can show a waiter that sleeps until its end.
    async fn expect_a_wake_up(&mut self, open: &Open) -> Flow {
        if !self.life.wakes_on_a_message || self.subject.lease() <= LIVENESS_BOUND {
            return Ok(());
        }
        self.settle(FIRST).await;
        match self.is_answered(open, LIVENESS_BOUND).await {
            true => Ok(()),
            false => Err(self.show(Symptom::Overslept)),
        }
    }
}
