//! Wakes a waiter by pub/sub message or by timer. Its subscriptions follow the current primary.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use tokio::sync::Notify;

use crate::error::Result;
use crate::net::{Node, Subscription};
use crate::runtime;

pub(crate) enum Woken {
    ByMessage,
    ByTimer,
}

#[derive(Default)]
pub(crate) struct Wakeup {
    /// Most acquires never wait, so this is made when first needed.
    notify: LazyLock<Arc<Notify>>,
    subscriptions: Vec<Option<(Arc<Node>, Subscription)>>,
}

impl Wakeup {
    pub(crate) fn notify(&self) -> &Arc<Notify> {
        &self.notify
    }

    /// Subscribes on `primary`, unless it already has. A RedLock waiter has one subscription for
    /// each server, and `index` says which this is.
    pub(crate) fn subscribe(
        &mut self,
        index: usize,
        primary: Result<Arc<Node>>,
        channel: impl FnOnce() -> String,
    ) {
        self.subscriptions.resize_with(self.subscriptions.len().max(index + 1), || None);
        let current = &mut self.subscriptions[index];
        if let Ok(primary) = primary
            && !current.as_ref().is_some_and(|(node, _)| Arc::ptr_eq(node, &primary))
        {
            let subscription = primary.subscribe(channel(), Arc::<Notify>::clone(&self.notify));
            *current = Some((primary, subscription));
        }
    }

    /// Callers turn `wake_on_message` off during an outage, so that messages cannot defeat backoff.
    pub(crate) async fn sleep(&self, wake_on_message: bool, pause: Duration) -> Woken {
        tokio::select! {
            biased;
            () = self.notify.notified(), if wake_on_message => Woken::ByMessage,
            () = runtime::sleep(pause) => Woken::ByTimer,
        }
    }
}
