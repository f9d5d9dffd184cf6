//! One client: a process id, and the operations that it performs on its worker.

use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use lockstorm_protocol::driver::{Call, Capability, Message};
use lockstorm_protocol::history::{ClientNote, Event};
use lockstorm_protocol::{BUSY, EventType, Mode, Share};
use tokio::time::Instant;

use crate::setup::Setup;
use crate::store::Recorder;
use crate::worker::{Ask, Session, Worker};

pub struct Client {
    process: u64,
    /// It is added to the process id after each unknown outcome, and after its worker is killed.
    stride: u64,
    /// Whether an acquire or a hold is under way. The director can drop either when a run ends.
    is_busy: bool,
    pub renews: bool,
    worker: Arc<Worker>,
    session: Arc<Session>,
    recorder: Arc<Recorder>,
}

pub struct Held {
    id: u64,
    keys: Vec<String>,
    share: Share,
    guards_a_counter: bool,
    tokens: Vec<u64>,
    valid_until: Option<u64>,
    pub granted: Instant,
    /// It is zero once the client has been retired from this hold.
    depth: usize,
}

pub enum Acquired {
    Granted(Held),
    Busy,
    Failed,
}

impl Client {
    pub(super) fn all(
        setup: &Setup,
        workers: &[Arc<Worker>],
        recorder: &Arc<Recorder>,
    ) -> impl Iterator<Item = Self> {
        let stride = setup.knobs.concurrency as u64;
        (0..stride).map(move |process| {
            let (worker, recorder) =
                (Arc::clone(&workers[setup.worker_of(process)]), Arc::clone(recorder));
            let renews = !setup.of_worker(setup.worker_of(process)).knobs.fixed_lease;
            Self {
                process,
                stride,
                is_busy: false,
                renews,
                session: worker.session(),
                worker,
                recorder,
            }
        })
    }

    pub(super) fn can_reenter(&self) -> bool {
        self.worker.introduction.declares(Capability::Reentrant)
    }

    async fn await_worker(&mut self) {
        if self.session.is_killed() {
            self.session = self.worker.restarted().await;
            self.process += self.stride;
        }
    }

    pub(super) async fn call(&mut self, call: Call, due: Option<Instant>) -> Result<Message> {
        self.await_worker().await;
        let answer = self.session.call_object(Some(self.process), call, self.time_of(due)).await?;
        self.process += if answer.kind == EventType::Info { self.stride } else { 0 };
        Ok(answer)
    }

    fn time_of(&self, moment: Option<Instant>) -> Option<u64> {
        moment.map(|moment| self.recorder.time_of(moment.into_std()))
    }

    /// Tells the checker that no operation will name the object's `keys` again, and deletes it.
    pub(super) async fn discard(&self, object: &str, keys: &[String]) -> Result<()> {
        for key in keys.chunks(1) {
            self.recorder
                .record(Event::client_note(self.process, ClientNote::Sealed).with_keys(key, &[]));
        }
        self.session.call_object(None, Call::new("delete", object, ()), None).await.map(drop)
    }

    /// Acquires, and notes the application's read as soon as the grant arrives.
    pub(super) async fn acquire(
        &mut self,
        share: Share,
        guards_a_counter: bool,
        due: Option<Instant>,
        keys: &[String],
        wait: Duration,
        cancel: impl Future<Output = ()>,
    ) -> Result<Acquired> {
        self.await_worker().await;
        if std::mem::replace(&mut self.is_busy, true) {
            self.process += self.stride;
        }
        let ask = Ask { wait, share, is_reentry: false, due: self.time_of(due) };
        let answer = self.session.acquire(self.process, keys, ask, cancel).await?;
        let message = answer.message;
        self.is_busy = message.kind == EventType::Ok;
        match message.kind {
            EventType::Ok => {
                let tokens = message.keyed.tokens();
                let held = Held {
                    id: message.id,
                    keys: keys.to_vec(),
                    share,
                    guards_a_counter,
                    tokens,
                    valid_until: answer.valid_until,
                    granted: Instant::now(),
                    depth: 1,
                };
                self.note(ClientNote::Read, &held).await;
                Ok(Acquired::Granted(held))
            }
            EventType::Fail if message.error.as_deref() == Some(BUSY) => Ok(Acquired::Busy),
            EventType::Fail => Ok(Acquired::Failed),
            _ => self.retire(None).await.map(|()| Acquired::Failed),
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
                EventType::Ok => held.depth += 1,
                EventType::Fail => {}
                _ => self.retire(Some(held)).await?,
            }
        }
        Ok(())
    }

    pub(super) fn can_downgrade(&self) -> bool {
        self.worker.introduction.declares(Capability::Downgrade)
    }

    pub(super) async fn downgrade(&mut self, held: &mut Held) -> Result<()> {
        match self.session.downgrade(self.process, &held.keys[0]).await?.message.kind {
            EventType::Ok => held.share.mode = Some(Mode::Read),
            EventType::Fail => {}
            _ => self.retire(Some(held)).await?,
        }
        Ok(())
    }

    /// Like an application, the client writes without looking at the lock first.
    pub async fn write(&self, held: &Held) {
        if held.depth > 0 {
            self.note(ClientNote::Write, held).await;
        }
    }

    pub(super) async fn killed(&self) {
        self.session.killed().await;
    }

    pub async fn release(&mut self, mut held: Held) -> Result<()> {
        while held.depth > 0 {
            held.depth -= 1;
            let ending = (held.depth == 0).then_some(held.id);
            if self.session.release(self.process, &held.keys, ending).await?.message.kind
                == EventType::Info
            {
                self.retire(Some(&mut held)).await?;
            }
        }
        self.is_busy = false;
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

    async fn note(&self, note: ClientNote, held: &Held) {
        if held.guards_a_counter {
            let event = Event::client_note(self.process, note).with_keys(&held.keys, &held.tokens);
            self.session.note(event).await;
        }
    }
}
