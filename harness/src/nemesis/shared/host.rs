//! A process that a fault can hit: a worker, or a copy of an app.

use anyhow::Result;
use async_trait::async_trait;
use rustix::process::Signal;

use crate::app::AppCopy;
use crate::process::Clock;
use crate::worker::Worker;

#[async_trait(?Send)]
pub trait Host {
    fn holds_a_lock(&self) -> bool;
    /// Without a `key`, any lock counts.
    fn waits_for(&self, key: Option<&str>) -> bool;
    fn pause(&self);
    fn resume(&self);
    fn is_stopped(&self) -> bool;
    async fn kill(&self);
    fn is_gone(&self) -> bool;
    async fn restart(&self) -> Result<()>;
    fn clock(&self) -> Option<&Clock>;
}

#[async_trait(?Send)]
impl Host for Worker {
    fn holds_a_lock(&self) -> bool {
        self.session().holds() > 0
    }

    fn waits_for(&self, key: Option<&str>) -> bool {
        self.session().waiters(key) > 0
    }

    fn pause(&self) {
        self.session().pause();
    }

    fn resume(&self) {
        self.session().resume();
    }

    fn is_stopped(&self) -> bool {
        self.session().is_stopped()
    }

    async fn kill(&self) {
        self.session().kill().await;
    }

    fn is_gone(&self) -> bool {
        self.session().is_gone()
    }

    async fn restart(&self) -> Result<()> {
        Self::restart(self).await
    }

    fn clock(&self) -> Option<&Clock> {
        Self::clock(self)
    }
}

#[async_trait(?Send)]
impl Host for AppCopy {
    fn holds_a_lock(&self) -> bool {
        self.ledger.lock().holds_of(self.index).next().is_some()
    }

    fn waits_for(&self, _: Option<&str>) -> bool {
        self.ledger.lock().is_waiting(self.index)
    }

    fn pause(&self) {
        self.process().signal(Signal::STOP);
    }

    fn resume(&self) {
        self.process().signal(Signal::CONT);
    }

    fn is_stopped(&self) -> bool {
        self.process().is_stopped()
    }

    async fn kill(&self) {
        Self::kill(self).await;
    }

    fn is_gone(&self) -> bool {
        self.process().is_gone()
    }

    async fn restart(&self) -> Result<()> {
        Self::restart(self)
    }

    fn clock(&self) -> Option<&Clock> {
        Self::clock(self)
    }
}
