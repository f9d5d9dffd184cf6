//! One process's stay on one lock: its acquire, then its reentries, notes and releases.

use std::time::{Duration, Instant};

use lockstorm_locks::{Error, ErrorKind, Guard, Lock};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::say;
use crate::store::Keyed;
use crate::worker::protocol::{BUSY, Kind, Message, NOT_OWNER};

/// An acquire request.
#[derive(Clone)]
pub(super) struct Ticket {
    pub(super) id: u64,
    pub(super) read_at: Instant,
    pub(super) keys: Vec<String>,
}

impl Ticket {
    fn valid_ms(&self, deadline: Instant) -> Option<u64> {
        Some(deadline.saturating_duration_since(self.read_at).as_millis() as u64)
    }

    fn granted(&self, guard: &Guard) -> Message {
        let tokens: Vec<u64> = self.keys.iter().filter_map(|key| guard.token_for(key)).collect();
        Message {
            keyed: Keyed::new(&[], &tokens),
            valid_ms: self.valid_ms(guard.valid_until()),
            ..Message::ok(self.id)
        }
    }

    fn refused(&self, error: &Error) -> Message {
        match error.kind() {
            ErrorKind::Busy => Message::error(self.id, Kind::Fail, BUSY),
            ErrorKind::UnknownOutcome => Message::error(self.id, Kind::Info, error),
            _ => Message::error(self.id, Kind::Fail, error),
        }
    }
}

pub(super) enum Order {
    Reenter(Ticket),
    Release(u64),
}

/// Dropping it cancels the acquire, or lets go of the lock.
pub(super) struct Tenant {
    acquire: u64,
    orders: mpsc::UnboundedSender<Order>,
    cancelled: CancellationToken,
}

impl Tenant {
    pub(super) fn admit(lock: Lock, ticket: Ticket, wait: Duration, tasks: &TaskTracker) -> Self {
        let (orders, mut inbox) = mpsc::unbounded_channel();
        let tenant = Self { acquire: ticket.id, orders, cancelled: CancellationToken::new() };
        let cancelled = tenant.cancelled.clone();
        tasks.spawn(async move {
            let last_word = match cancelled.run_until_cancelled(lock.acquire_timeout(wait)).await {
                Some(Ok(guard)) => stay(guard, &ticket, &mut inbox).await,
                Some(Err(error)) => Some(ticket.refused(&error)),
                None => Some(Message::error(ticket.id, Kind::Fail, "cancelled")),
            };
            // Closed first, so that the process's next acquire is not taken for a reentry.
            inbox.close();
            last_word.iter().for_each(say);
            while let Ok(Order::Reenter(Ticket { id, .. }) | Order::Release(id)) = inbox.try_recv()
            {
                say(&Message::error(id, Kind::Fail, NOT_OWNER));
            }
        });
        tenant
    }

    pub(super) fn is_present(&self) -> bool {
        !self.orders.is_closed()
    }

    /// Returns false if the tenant has left.
    pub(super) fn send(&self, order: Order) -> bool {
        self.orders.send(order).is_ok()
    }

    pub(super) fn cancel(&self, target: u64) {
        if target == self.acquire {
            self.cancelled.cancel();
        }
    }
}

impl Drop for Tenant {
    fn drop(&mut self) {
        self.cancelled.cancel();
    }
}

/// Returns the completion of the last release, unless the process was retired before it.
async fn stay(
    guard: Guard,
    ticket: &Ticket,
    inbox: &mut mpsc::UnboundedReceiver<Order>,
) -> Option<Message> {
    let mut reported = Some(guard.valid_until());
    say(&ticket.granted(&guard));
    let mut inner = Vec::new();
    loop {
        let order = tokio::select! {
            biased;
            news = guard.renewed_past(reported.unwrap_or(ticket.read_at)), if reported.is_some() => {
                reported = news.ok();
                say(&match reported {
                    Some(deadline) => Message { valid_ms: ticket.valid_ms(deadline), ..Message::note(ticket.id, "renew") },
                    None => Message::note(ticket.id, "lost"),
                });
                continue;
            }
            order = inbox.recv() => order?,
        };
        let answer = match order {
            Order::Reenter(again) => match guard.reenter().await {
                Ok(entry) => {
                    inner.push(entry);
                    again.granted(&guard)
                }
                Err(error) => again.refused(&error),
            },
            Order::Release(id) => match inner.pop() {
                Some(entry) => release(id, entry).await,
                None => return Some(release(id, guard).await),
            },
        };
        // A loss is told before the refusal that it explains.
        if guard.is_lost() && reported.take().is_some() {
            say(&Message::note(ticket.id, "lost"));
        }
        say(&answer);
    }
}

async fn release(id: u64, guard: Guard) -> Message {
    match guard.release().await {
        Ok(()) => Message::ok(id),
        Err(error) if error.kind() == ErrorKind::Lost => Message::error(id, Kind::Fail, NOT_OWNER),
        // The library goes on trying, so the release may yet happen.
        Err(error) => Message::error(id, Kind::Info, error),
    }
}
