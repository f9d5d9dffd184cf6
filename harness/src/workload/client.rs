//! One client: a process id, and the operations that it performs on its worker.

use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;

use crate::store::{Event, Keyed, Recorder};
use crate::worker::protocol::{BUSY, Kind};
use crate::worker::{Session, Worker};

pub struct Client {
    process: u64,
    /// Added to the process id after each unknown outcome, and after its worker is killed.
    stride: u64,
    worker: Arc<Worker>,
    session: Arc<Session>,
    recorder: Arc<Recorder>,
}

pub struct Held {
    id: u64,
    keys: Vec<String>,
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
    pub(super) fn new(
        process: u64,
        stride: u64,
        worker: Arc<Worker>,
        recorder: Arc<Recorder>,
    ) -> Self {
        Self { process, stride, session: worker.session(), worker, recorder }
    }

    /// Acquires, and notes the application's read as soon as the grant arrives.
    pub async fn enter(
        &mut self,
        keys: &[String],
        wait: Duration,
        cancel: impl Future<Output = ()>,
    ) -> Result<Entry> {
        if self.session.is_killed() {
            self.session = self.worker.revived().await;
            self.process += self.stride;
        }
        let answer = self.session.acquire(self.process, keys, wait, true, cancel).await?;
        let message = answer.message;
        match message.kind {
            Kind::Ok => {
                let tokens = message.keyed.tokens();
                let held = Held {
                    id: message.id,
                    keys: keys.to_vec(),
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
                .acquire(self.process, &held.keys, Duration::ZERO, false, pending())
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
        let event = Event {
            kind: "note",
            f,
            keyed: Keyed::new(&held.keys, &held.tokens),
            ..Event::default()
        };
        self.session.note(self.process, &event).await;
    }
}
