//! One server: its command connection, its subscriptions, and a pool for acknowledged writes.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use redis::{ConnectionInfo, FromRedisValue, Pipeline, Value};
use tokio::sync::{Notify, Semaphore};

use super::call::{Call, Reply};
use super::link::{Endpoint, Link};
use super::subscriber::{Listener, Subscriber};
use crate::error::{Error, ErrorKind, Result};
use crate::runtime::{self, Tasks};
use crate::settings::Settings;

pub(crate) struct Node {
    endpoint: Arc<Endpoint>,
    commands: Link,
    subscriber: Subscriber,
    /// `WAIT` blocks its whole connection, so each acknowledged write borrows one for itself.
    idle_links: Mutex<Vec<Link>>,
    loans: Semaphore,
}

impl Node {
    pub(super) fn new(info: ConnectionInfo, settings: Arc<Settings>, tasks: Tasks) -> Arc<Self> {
        let loans = Semaphore::new(settings.pool_size);
        let address = info.addr().to_string();
        let endpoint = Arc::new(Endpoint { address, info, settings, tasks });
        Arc::new(Self {
            commands: Link::new(Arc::clone(&endpoint)),
            subscriber: Subscriber::new(Arc::clone(&endpoint)),
            idle_links: Mutex::default(),
            loans,
            endpoint,
        })
    }

    pub(crate) fn address(&self) -> &str {
        &self.endpoint.address
    }

    pub(crate) fn is_down(&self) -> bool {
        self.commands.is_down()
    }

    /// Wakes `wake` at each message on `channel`, and whenever one may have been missed.
    pub(crate) fn listen(&self, channel: String, wake: &Arc<Notify>) -> Listener {
        self.subscriber.listen(channel, wake)
    }

    /// Sends commands that change nothing.
    pub(crate) async fn query<T: FromRedisValue>(&self, pipeline: &Pipeline) -> Result<T> {
        let session = self.commands.session().await?;
        let values = session.exchange(pipeline, Duration::ZERO).await;
        let values = values.map_err(|error| error.with_kind(ErrorKind::Unreachable))?;
        let values = values.into_iter().collect::<Result<Vec<Value>>>()?;
        T::from_redis_value(Value::Array(values)).map_err(|error| {
            Error::new(
                ErrorKind::Refused,
                format!("unexpected reply from {}: {error}", self.address()),
            )
        })
    }

    /// Runs scripts, and returns one result for each.
    pub(super) async fn run(&self, calls: &[Call], asking: bool) -> Vec<Result<Reply>> {
        let needs_acks = calls.iter().any(|call| call.needs_acks);
        let replies = if needs_acks && self.endpoint.settings.replica_acks > 0 {
            self.run_acknowledged(calls, asking).await
        } else {
            async { self.commands.session().await?.evaluate(calls, asking).await }.await
        };
        replies.unwrap_or_else(|error| vec![Err(error); calls.len()])
    }

    async fn run_acknowledged(&self, calls: &[Call], asking: bool) -> Result<Vec<Result<Reply>>> {
        let limit = self.endpoint.settings.response_timeout;
        let Ok(Ok(_loan)) = runtime::timeout(limit, self.loans.acquire()).await else {
            let message =
                format!("every connection to {} stayed in use for {limit:?}", self.address());
            return Err(Error::new(ErrorKind::Unreachable, message));
        };
        let link = self.idle_links.lock().pop();
        let link = link.unwrap_or_else(|| Link::new(Arc::clone(&self.endpoint)));
        let session = link.session().await?;
        let mut replies = session.evaluate(calls, asking).await?;

        let is_yes = |reply: &Result<Reply>| reply.as_ref().is_ok_and(|reply| reply.yes);
        if replies.iter().any(is_yes)
            && let Err(error) = session.await_replicas().await
        {
            // Whatever stopped the WAIT, the write before it has happened on this server.
            let mut error = match error.kind() {
                ErrorKind::Unreachable | ErrorKind::Refused => {
                    error.with_kind(ErrorKind::UnderReplicated)
                }
                _ => error,
            };
            error.may_have_run = true;
            for reply in replies.iter_mut().filter(|reply| is_yes(reply)) {
                *reply = Err(error.clone());
            }
        }
        if link.is_down() {
            // Its idle siblings went the same way, and each would cost a caller one failure.
            self.idle_links.lock().clear();
        } else {
            self.idle_links.lock().push(link);
        }
        Ok(replies)
    }
}
