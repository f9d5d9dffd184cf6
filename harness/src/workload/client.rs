//! One client: a process id, and the operations that it performs on its worker.

use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use tokio::time::Instant;

use crate::scenario::{PERMITS, Scenario, WorkloadKind};
use crate::store::{Event, Keyed, Recorder};
use crate::worker::protocol::{BUSY, Call, Kind, Message, Mode, Share};
use crate::worker::{Ask, Session, Worker};

pub struct Client {
    process: u64,
    /// Added to the process id after each unknown outcome, and after its worker is killed.
    stride: u64,
    kind: WorkloadKind,
    worker: Arc<Worker>,
    session: Arc<Session>,
    recorder: Arc<Recorder>,
}

pub struct Held {
    id: u64,
    keys: Vec<String>,
    share: Share,
    tokens: Vec<u64>,
    valid_until: Option<u64>,
    /// Zero once the client has been retired from this hold.
    depth: usize,
}

pub enum Entry {
    Granted(Held),
    Busy,
    Failed,
}

impl Client {
    pub(super) fn all(
        scenario: &Scenario,
        workers: &[Arc<Worker>],
        recorder: &Arc<Recorder>,
    ) -> impl Iterator<Item = Self> {
        let stride = scenario.knobs.concurrency as u64;
        (0..stride).map(move |process| {
            let (worker, recorder) =
                (Arc::clone(&workers[scenario.worker_of(process)]), Arc::clone(recorder));
            Self {
                process,
                stride,
                kind: scenario.workload,
                session: worker.session(),
                worker,
                recorder,
            }
        })
    }

    async fn await_worker(&mut self) {
        if self.session.is_killed() {
            self.session = self.worker.revived().await;
            self.process += self.stride;
        }
    }

    pub(super) async fn call(&mut self, call: Call, due: Option<Instant>) -> Result<Message> {
        self.await_worker().await;
        let answer = self.session.call_object(Some(self.process), call, self.time_of(due)).await?;
        self.process += if answer.kind == Kind::Info { self.stride } else { 0 };
        Ok(answer)
    }

    fn time_of(&self, moment: Option<Instant>) -> Option<u64> {
        moment.map(|moment| self.recorder.time_of(moment.into_std()))
    }

    /// Tells the checker that no operation will name the object's `keys` again, and deletes it.
    pub(super) async fn discard(&self, object: &str, keys: &[String]) -> Result<()> {
        for key in keys.chunks(1) {
            let event = Event {
                kind: "note",
                f: "sealed",
                keyed: Keyed::new(key, &[]),
                ..Event::default()
            };
            self.recorder.record(self.process, &event);
        }
        self.session.call_object(None, Call::new("delete", object, ()), None).await.map(drop)
    }

    /// Asks for as much as keeps everybody else out.
    pub async fn enter(
        &mut self,
        keys: &[String],
        wait: Duration,
        cancel: impl Future<Output = ()>,
    ) -> Result<Entry> {
        let mode = (self.kind == WorkloadKind::ReadWrite).then_some(Mode::Write);
        self.enter_for(
            Share { mode, permits: self.kind.has_permits().then_some(PERMITS) },
            None,
            keys,
            wait,
            cancel,
        )
        .await
    }

    /// Acquires, and notes the application's read as soon as the grant arrives.
    pub(super) async fn enter_for(
        &mut self,
        share: Share,
        due: Option<Instant>,
        keys: &[String],
        wait: Duration,
        cancel: impl Future<Output = ()>,
    ) -> Result<Entry> {
        self.await_worker().await;
        let ask = Ask { wait, share, is_reentry: false, due: self.time_of(due) };
        let answer = self.session.acquire(self.process, keys, ask, cancel).await?;
        let message = answer.message;
        match message.kind {
            Kind::Ok => {
                let tokens = message.keyed.tokens();
                let held = Held {
                    id: message.id,
                    keys: keys.to_vec(),
                    share,
                    tokens,
                    valid_until: answer.valid_until,
                    depth: 1,
                };
                self.note("read", &held).await;
                Ok(Entry::Granted(held))
            }
            Kind::Fail if message.error.as_deref() == Some(BUSY) => Ok(Entry::Busy),
            Kind::Fail => Ok(Entry::Failed),
            Kind::Info | Kind::Note => self.retire(None).await.map(|()| Entry::Failed),
        }
    }

    pub(super) async fn reenter(&mut self, held: &mut Held) -> Result<()> {
        if held.depth > 0 {
            match self
                .session
                .acquire(
                    self.process,
                    &held.keys,
                    Ask { share: held.share, is_reentry: true, ..Ask::default() },
                    pending(),
                )
                .await?
                .message
                .kind
            {
                Kind::Ok => held.depth += 1,
                Kind::Fail => {}
                Kind::Info | Kind::Note => self.retire(Some(held)).await?,
            }
        }
        Ok(())
    }

    pub(super) async fn downgrade(&mut self, held: &mut Held) -> Result<()> {
        match self.session.downgrade(self.process, &held.keys[0]).await?.message.kind {
            Kind::Ok => held.share.mode = Some(Mode::Read),
            Kind::Fail => {}
            Kind::Info | Kind::Note => self.retire(Some(held)).await?,
        }
        Ok(())
    }

    /// Like an application, the client writes without looking at the lock first.
    pub async fn write(&self, held: &Held) {
        if held.depth > 0 {
            self.note("write", held).await;
        }
    }

    pub(super) async fn killed(&self) {
        self.session.killed().await;
    }

    pub async fn leave(&mut self, mut held: Held) -> Result<()> {
        while held.depth > 0 {
            held.depth -= 1;
            let ending = (held.depth == 0).then_some(held.id);
            if self.session.release(self.process, &held.keys, ending).await?.message.kind
                == Kind::Info
            {
                self.retire(Some(&mut held)).await?;
            }
        }
        Ok(())
    }

    pub fn remaining_lease(&self, held: &Held) -> Option<Duration> {
        held.valid_until
            .map(|deadline| Duration::from_nanos(deadline.saturating_sub(self.recorder.now())))
    }

    async fn retire(&mut self, held: Option<&mut Held>) -> Result<()> {
        let hold = held.map(|held| {
            held.depth = 0;
            held.id
        });
        self.session.retire(self.process, hold).await?;
        self.process += self.stride;
        Ok(())
    }

    async fn note(&self, f: &str, held: &Held) {
        // Holders that share a key have no counter to lose an update of.
        if !self.kind.is_lock() {
            return;
        }
        let event = Event {
            kind: "note",
            f,
            keyed: Keyed::new(&held.keys, &held.tokens),
            ..Event::default()
        };
        self.session.note(self.process, &event).await;
    }
}
