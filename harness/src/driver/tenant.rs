//! One process's stay on one lock: its acquire, then its reentries, notes and releases.

use std::time::{Duration, Instant};

use anyhow::Result;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::hosted::{Acquiring, Entry, Locks, Refusal};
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

    fn granted(&self, entry: &impl Entry) -> Message {
        let tokens: Vec<u64> = self.keys.iter().filter_map(|key| entry.token(key)).collect();
        Message {
            keyed: Keyed::new(&[], &tokens),
            valid_ms: self.valid_ms(entry.deadline()),
            ..Message::ok(self.id)
        }
    }
}

pub(super) fn refused(id: u64, refusal: Refusal) -> Message {
    match refusal {
        Refusal::Busy => Message::error(id, Kind::Fail, BUSY),
        Refusal::NotOwner => Message::error(id, Kind::Fail, NOT_OWNER),
        Refusal::Failed(cause) => Message::error(id, Kind::Fail, cause),
        Refusal::Unknown(cause) => Message::error(id, Kind::Info, cause),
    }
}

pub(super) enum Order {
    Reenter(Ticket),
    Release(u64),
    Downgrade(u64),
}

/// Dropping it cancels the acquire, or lets go of the lock.
pub(super) struct Tenant {
    acquire: u64,
    orders: mpsc::UnboundedSender<Order>,
    cancelled: CancellationToken,
}

impl Tenant {
    pub(super) fn admit(
        locks: &impl Locks,
        ticket: Ticket,
        wait: Duration,
        tasks: &TaskTracker,
    ) -> Result<Self> {
        let id = ticket.id;
        let queued = Box::new(move || say(&Message::note(id, "queued")));
        Ok(Self::start(locks.acquire(&ticket.keys, wait, queued)?, ticket, tasks))
    }

    pub(super) fn start(
        acquiring: Acquiring<impl Entry>,
        ticket: Ticket,
        tasks: &TaskTracker,
    ) -> Self {
        let (orders, mut inbox) = mpsc::unbounded_channel();
        let tenant = Self { acquire: ticket.id, orders, cancelled: CancellationToken::new() };
        let cancelled = tenant.cancelled.clone();
        tasks.spawn(async move {
            let last_word = match cancelled.run_until_cancelled(acquiring).await {
                Some(Ok(guard)) => stay(guard, &ticket, &mut inbox).await,
                Some(Err(refusal)) => Some(refused(ticket.id, refusal)),
                None => Some(Message::error(ticket.id, Kind::Fail, "cancelled")),
            };
            // Closed first, so that the process's next acquire is not taken for a reentry.
            inbox.close();
            last_word.iter().for_each(say);
            while let Ok(
                Order::Reenter(Ticket { id, .. }) | Order::Release(id) | Order::Downgrade(id),
            ) = inbox.try_recv()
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
    mut guard: impl Entry,
    ticket: &Ticket,
    inbox: &mut mpsc::UnboundedReceiver<Order>,
) -> Option<Message> {
    let mut reported = Some(guard.deadline());
    say(&ticket.granted(&guard));
    let mut inner = Vec::new();
    loop {
        let order = tokio::select! {
            biased;
            news = guard.next_deadline(reported.unwrap_or(ticket.read_at)), if reported.is_some() => {
                reported = news;
                say(&match reported {
                    Some(deadline) => Message { valid_ms: ticket.valid_ms(deadline), ..Message::note(ticket.id, "renew") },
                    None => Message::note(ticket.id, "lost"),
                });
                continue;
            }
            order = inbox.recv() => order?,
        };
        // A guard takes a refused downgrade for a loss, which must not excuse that refusal.
        let may_be_excused = !matches!(order, Order::Downgrade(_)) || guard.is_lost();
        let answer = match order {
            Order::Reenter(again) => match guard.reenter().await {
                Ok(entry) => {
                    inner.push(entry);
                    again.granted(&guard)
                }
                Err(refusal) => refused(again.id, refusal),
            },
            Order::Downgrade(id) => match guard.as_reader().await {
                // Should this release fail, the lock only stays closed for longer.
                Ok(reader) => {
                    _ = std::mem::replace(&mut guard, reader).release().await;
                    Message::ok(id)
                }
                Err(refusal) => refused(id, refusal),
            },
            Order::Release(id) => match inner.pop() {
                Some(entry) => release(id, entry).await,
                None => return Some(release(id, guard).await),
            },
        };
        // A loss is told before the refusal that it explains.
        if may_be_excused && guard.is_lost() && reported.take().is_some() {
            say(&Message::note(ticket.id, "lost"));
        }
        say(&answer);
    }
}

async fn release(id: u64, entry: impl Entry) -> Message {
    entry.release().await.map_or_else(|refusal| refused(id, refusal), |()| Message::ok(id))
}
