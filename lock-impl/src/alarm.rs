//! A waiter's subscriptions, which follow each of its keys to the current primary.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Notify;

use crate::error::Result;
use crate::net::{Listener, Node};
use crate::runtime;

pub(crate) enum Woken {
    ByMessage,
    ByTimer,
}

#[derive(Default)]
pub(crate) struct Alarm {
    pub(crate) bell: Arc<Notify>,
    listeners: Vec<Option<(Arc<Node>, Listener)>>,
}

impl Alarm {
    /// `index` tells the waiter's keys apart.
    pub(crate) fn listen(
        &mut self,
        index: usize,
        primary: Result<Arc<Node>>,
        channel: impl FnOnce() -> String,
    ) {
        self.listeners.resize_with(self.listeners.len().max(index + 1), || None);
        let listener = &mut self.listeners[index];
        if let Ok(primary) = primary
            && !listener.as_ref().is_some_and(|(node, _)| Arc::ptr_eq(node, &primary))
        {
            let subscription = primary.listen(channel(), self.bell.clone());
            *listener = Some((primary, subscription));
        }
    }

    /// During an outage, messages are no reason to try sooner.
    pub(crate) async fn sleep(&self, heeds_messages: bool, pause: Duration) -> Woken {
        tokio::select! {
            biased;
            () = self.bell.notified(), if heeds_messages => Woken::ByMessage,
            () = runtime::sleep(pause) => Woken::ByTimer,
        }
    }
}
