//! A client's subscription to a map's topic, which all its near caches of that map share.
//!
//! Redisson expects one acknowledgement from each subscribed connection. With more, it could stop
//! waiting before another client's cache is cleared.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use super::cache_message::{DISABLE_ACK, Message};
use super::near_cache::NearCache;
use crate::error::Result;
use crate::layout::Layout;
use crate::net::{Call, MessageHandler, Node, Subscription};
use crate::object::Object;
use crate::scripts;

#[derive(Default)]
pub(crate) struct CacheTopics(Mutex<HashMap<Arc<str>, Weak<CacheTopic>>>);

pub(super) struct CacheTopic {
    listener: Arc<Listener>,
    subscription: Mutex<Option<(Arc<Node>, Subscription)>>,
}

struct Listener {
    map: Object,
    caches: Mutex<Vec<Weak<NearCache>>>,
}

pub(super) fn channel(layout: &Layout) -> String {
    format!("{}:topic", layout.tagged)
}

impl CacheTopics {
    /// Passes the messages about `map` to `cache`, for as long as the result lives.
    pub(super) fn join(&self, map: &Object, cache: &Arc<NearCache>) -> Arc<CacheTopic> {
        let mut topics = self.0.lock();
        if topics.len() == topics.capacity() {
            topics.retain(|_, topic| topic.strong_count() > 0);
        }
        let topic = topics.get(&map.name).and_then(Weak::upgrade).unwrap_or_else(|| {
            let listener = Arc::new(Listener { map: map.clone(), caches: Mutex::default() });
            Arc::new(CacheTopic { listener, subscription: Mutex::default() })
        });
        topics.insert(Arc::clone(&map.name), Arc::downgrade(&topic));
        let mut caches = topic.listener.caches.lock();
        caches.retain(|cache| cache.strong_count() > 0);
        caches.push(Arc::downgrade(cache));
        drop(caches);
        topic
    }
}

impl CacheTopic {
    /// Subscribes on the map's primary, unless it already has.
    pub(super) fn follow_primary(&self) -> Result<()> {
        let map = &self.listener.map;
        let layout = map.layout()?;
        let primary = map.client.router().primary(layout.slot)?;
        let mut subscription = self.subscription.lock();
        if !subscription.as_ref().is_some_and(|(node, _)| Arc::ptr_eq(node, &primary)) {
            self.listener.on_message(None);
            let subscribed = primary.subscribe(channel(&layout), self.listener.clone());
            *subscription = Some((primary, subscribed));
        }
        Ok(())
    }
}

impl MessageHandler for Listener {
    /// A message that was missed, or is not understood, clears the caches.
    fn on_message(&self, bytes: Option<&[u8]>) {
        let message = bytes.and_then(Message::parse).unwrap_or(Message::Clear { request: None });
        self.caches.lock().iter().filter_map(Weak::upgrade).for_each(|cache| cache.obey(&message));
        if let Ok(Some(call)) = self.acknowledgement(&message) {
            let client = self.map.client.clone();
            self.map.client.tasks().spawn_service(async move {
                if let Err(error) = client.router().call(&call.at_most_once()).await {
                    tracing::warn!(%error, "a Redisson client will wait in vain for this near cache");
                }
            });
        }
    }
}

impl Listener {
    fn acknowledgement(&self, message: &Message<'_>) -> Result<Option<Call>> {
        let (map, client) = (&self.map, &self.map.client);
        Ok(Some(match *message {
            Message::Clear { request: Some(request) } => {
                // Redisson passes this name through its name mapper, so it gets the prefix twice.
                let (key, request) = (map.layout()?.lock, u128::from_be_bytes(*request));
                let semaphore = client.layout(&format!("{key}:clear:{request:032x}"))?;
                Call::new(&scripts::ACKNOWLEDGE_CLEAR, semaphore.slot, vec![semaphore.lock.clone()])
                    .bytes(client.publish_command())
                    .joined(&semaphore.semaphore_channel())
            }
            Message::Disable { request, .. } => {
                let channel = format!("{}:{request}:topic", map.layout()?.tagged);
                map.call(&scripts::ACKNOWLEDGE_DISABLE, &[channel.as_bytes(), &[DISABLE_ACK]])?
            }
            _ => return Ok(None),
        }))
    }
}
