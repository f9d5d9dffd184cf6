//! A map's cache in this process.
//!
//! Invalidation messages only make it fresher. Staleness is bounded because an entry's age counts
//! from when its read was sent, which no missed message, reconnect or pause can change.

use std::sync::Arc;
use std::time::Duration;

use lru::LruCache;
use parking_lot::Mutex;

use crate::layout::Layout;
use crate::net::{MessageHandler, Node, Subscription};
use crate::runtime::{self, Instant};

pub(super) type KeyHash = [u8; 16];

/// The bytes that an entry is charged in addition to its value.
const OVERHEAD: usize = 128;
const CLEAR: u8 = 0;
const INVALIDATE: u8 = 1;
/// A message starts with its type, its sender's id and the number of key hashes.
const HEADER: usize = 1 + 16 + 4;

pub(super) struct NearCache {
    max_staleness: Duration,
    sender: [u8; 16],
    entries: Arc<Mutex<Entries>>,
    subscription: Mutex<Option<(Arc<Node>, Subscription)>>,
}

struct Entries {
    by_key: LruCache<KeyHash, Entry>,
    bytes: usize,
    max_bytes: usize,
    last_ticket: u64,
}

enum Entry {
    /// A read is in flight. An invalidation removes this entry, and the read is then not cached.
    Loading(u64),
    Loaded {
        value: Option<Vec<u8>>,
        read_sent: Instant,
    },
}

pub(super) enum Lookup {
    Hit(Option<Vec<u8>>),
    Miss(Ticket),
}

pub(super) struct Ticket(u64, Instant);

impl Entry {
    fn bytes(&self) -> usize {
        OVERHEAD + if let Self::Loaded { value: Some(value), .. } = self { value.len() } else { 0 }
    }
}

impl Entries {
    fn put(&mut self, key: KeyHash, entry: Entry) {
        self.remove(&key);
        if entry.bytes() <= self.max_bytes {
            self.bytes += entry.bytes();
            self.by_key.put(key, entry);
        }
        while self.bytes > self.max_bytes
            && let Some((_, oldest)) = self.by_key.pop_lru()
        {
            self.bytes -= oldest.bytes();
        }
    }

    fn remove(&mut self, key: &KeyHash) {
        self.bytes -= self.by_key.pop(key).map_or(0, |entry| entry.bytes());
    }
}

impl MessageHandler for Mutex<Entries> {
    /// Anything but a valid list of keys to invalidate clears the whole cache.
    fn on_message(&self, message: Option<&[u8]>) {
        let mut entries = self.lock();
        let hashes =
            message.filter(|it| it.first() == Some(&INVALIDATE)).and_then(|it| it.get(HEADER..));
        match hashes.map(<[u8]>::as_chunks) {
            Some((keys, [])) => keys.iter().for_each(|key| entries.remove(key)),
            _ => {
                entries.by_key.clear();
                entries.bytes = 0;
            }
        }
    }
}

pub(super) fn topic(layout: &Layout) -> String {
    format!("{}:topic", layout.tagged)
}

impl NearCache {
    pub(super) fn new(max_staleness: Duration, max_bytes: usize) -> Self {
        let entries =
            Entries { by_key: LruCache::unbounded(), bytes: 0, max_bytes, last_ticket: 0 };
        Self {
            max_staleness,
            sender: runtime::random_bytes(),
            entries: Arc::new(entries.into()),
            subscription: Mutex::default(),
        }
    }

    pub(super) fn subscribe_on(&self, primary: Arc<Node>, layout: &Layout) {
        let mut subscription = self.subscription.lock();
        if !subscription.as_ref().is_some_and(|(node, _)| Arc::ptr_eq(node, &primary)) {
            self.entries.on_message(None);
            let subscribed = primary.subscribe(topic(layout), self.entries.clone());
            *subscription = Some((primary, subscribed));
        }
    }

    pub(super) fn look_up(&self, key: KeyHash) -> Lookup {
        let mut entries = self.entries.lock();
        if let Some(Entry::Loaded { value, read_sent }) = entries.by_key.get(&key)
            && read_sent.elapsed() < self.max_staleness
        {
            return Lookup::Hit(value.clone());
        }
        entries.last_ticket += 1;
        let ticket = entries.last_ticket;
        entries.put(key, Entry::Loading(ticket));
        Lookup::Miss(Ticket(ticket, Instant::now()))
    }

    pub(super) fn fill(
        &self,
        key: KeyHash,
        Ticket(ticket, read_sent): Ticket,
        value: Option<&Vec<u8>>,
    ) {
        let mut entries = self.entries.lock();
        // The ticket matches only if no invalidation and no later read came since this read began.
        if matches!(entries.by_key.peek(&key), Some(Entry::Loading(loading)) if *loading == ticket)
        {
            entries.put(key, Entry::Loaded { value: value.cloned(), read_sent });
        }
    }

    /// Builds the message that invalidates one key in every cache, or all keys for `None`.
    pub(super) fn message(&self, key: Option<KeyHash>) -> Vec<u8> {
        match key {
            Some(key) => [&[INVALIDATE], &self.sender[..], &1_i32.to_be_bytes(), &key].concat(),
            None => [&[CLEAR], &self.sender[..], &runtime::random_bytes::<16>(), &[0]].concat(),
        }
    }

    pub(super) fn on_message(&self, message: &[u8]) {
        self.entries.on_message(Some(message));
    }
}
