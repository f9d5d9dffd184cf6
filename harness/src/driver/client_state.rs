//! One client's use of one lock: its acquire, and then its reentries, notes and releases.

use std::time::{Duration, Instant};

use futures_util::future::BoxFuture;
use lockstorm_protocol::Keyed;
use lockstorm_protocol::driver::Message;
use lockstorm_protocol::history::ClientNote;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::output::send;
use super::{Error, Hold};

#[derive(Clone)]
pub(super) struct AcquireRequest {
    pub(super) id: u64,
    pub(super) read_at: Instant,
    pub(super) keys: Vec<String>,
}

impl AcquireRequest {
    fn valid_ms(&self, deadline: Instant) -> Option<u64> {
        Some(deadline.saturating_duration_since(self.read_at).as_millis() as u64)
    }

    fn granted(&self, hold: &impl Hold) -> Message {
        let tokens: Vec<u64> = self.keys.iter().filter_map(|key| hold.token(key)).collect();
        Message {
            keyed: Keyed::new(&[], &tokens),
            valid_ms: hold.deadline().and_then(|deadline| self.valid_ms(deadline)),
            ..Message::ok(self.id)
        }
    }
}

pub(super) enum Order {
    Reenter(AcquireRequest),
    Extend(AcquireRequest, Duration),
    Release(u64),
    Downgrade(u64),
}

/// Dropping it cancels the acquire, or lets go of the lock.
pub(super) struct ClientState {
    acquire: u64,
    orders: mpsc::UnboundedSender<Order>,
    cancelled: CancellationToken,
}

impl ClientState {
    pub(super) fn start(
        acquiring: BoxFuture<'static, Result<impl Hold, Error>>,
        request: AcquireRequest,
        tasks: &TaskTracker,
    ) -> Self {
        let (orders, mut inbox) = mpsc::unbounded_channel();
        let state = Self { acquire: request.id, orders, cancelled: CancellationToken::new() };
        let cancelled = state.cancelled.clone();
        tasks.spawn(async move {
            let last_answer = match cancelled.run_until_cancelled(acquiring).await {
                Some(Ok(guard)) => hold_until_released(guard, &request, &mut inbox).await,
                Some(Err(error)) => Some(error.answer(request.id)),
                None => Some(Error::failed("cancelled").answer(request.id)),
            };
            // The inbox is closed first, so that the process's next acquire is not taken for a reentry.
            inbox.close();
            last_answer.iter().for_each(send);
            while let Ok(
                Order::Reenter(AcquireRequest { id, .. })
                | Order::Extend(AcquireRequest { id, .. }, _)
                | Order::Release(id)
                | Order::Downgrade(id),
            ) = inbox.try_recv()
            {
                send(&Error::NotOwner.answer(id));
            }
        });
        state
    }

    pub(super) fn is_active(&self) -> bool {
        !self.orders.is_closed()
    }

    /// Returns false if the client no longer holds or awaits the lock.
    pub(super) fn send(&self, order: Order) -> bool {
        self.orders.send(order).is_ok()
    }

    pub(super) fn cancel(&self, target: u64) {
        if target == self.acquire {
            self.cancelled.cancel();
        }
    }
}

impl Drop for ClientState {
    fn drop(&mut self) {
        self.cancelled.cancel();
    }
}

/// Returns the completion of the last release, unless the process was retired before it.
async fn hold_until_released(
    mut guard: impl Hold,
    request: &AcquireRequest,
    inbox: &mut mpsc::UnboundedReceiver<Order>,
) -> Option<Message> {
    let mut reported = Some(guard.deadline().unwrap_or(request.read_at));
    send(&request.granted(&guard));
    let mut inner = Vec::new();
    loop {
        let order = tokio::select! {
            biased;
            renewed = guard.next_deadline(reported.unwrap_or(request.read_at)), if reported.is_some() => {
                reported = renewed;
                send(&match reported {
                    Some(deadline) => Message { valid_ms: request.valid_ms(deadline), ..Message::note(request.id, ClientNote::Renew) },
                    None => Message::note(request.id, ClientNote::Lost),
                });
                continue;
            }
            order = inbox.recv() => order?,
        };
        // A guard takes a refused downgrade for a loss, which must not excuse the refusal.
        let may_be_excused = !matches!(order, Order::Downgrade(_)) || guard.is_lost();
        let answer = match order {
            Order::Reenter(again) => match guard.reenter().await {
                Ok(hold) => {
                    inner.push(hold);
                    again.granted(&guard)
                }
                Err(error) => error.answer(again.id),
            },
            Order::Extend(asked, lease) => match guard.extend(lease).await {
                Ok(()) => Message {
                    valid_ms: guard.deadline().and_then(|deadline| asked.valid_ms(deadline)),
                    ..Message::ok(asked.id)
                },
                Err(error) => error.answer(asked.id),
            },
            Order::Downgrade(id) => match guard.enter_as_reader().await {
                // Should this release fail, the lock only stays closed for longer.
                Ok(reader) => {
                    _ = std::mem::replace(&mut guard, reader).release().await;
                    Message::ok(id)
                }
                Err(error) => error.answer(id),
            },
            Order::Release(id) => match inner.pop() {
                Some(hold) => release(id, hold).await,
                None => return Some(release(id, guard).await),
            },
        };
        // A loss is told before the refusal that it explains.
        if may_be_excused && guard.is_lost() && reported.take().is_some() {
            send(&Message::note(request.id, ClientNote::Lost));
        }
        send(&answer);
    }
}

async fn release(id: u64, hold: impl Hold) -> Message {
    hold.release().await.map_or_else(|error| error.answer(id), |()| Message::ok(id))
}
