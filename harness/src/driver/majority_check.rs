//! Finds out whether most servers work, for a library that does not pass their errors on.

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use parking_lot::Mutex;
use redis::aio::MultiplexedConnection;
use redis::{Client, Cmd, RedisResult};

use super::Error;

pub(super) struct MajorityCheck(Vec<Server>);

struct Server {
    client: Client,
    connection: Mutex<Option<MultiplexedConnection>>,
}

impl MajorityCheck {
    pub(super) fn new(clients: &[Client]) -> Self {
        let server =
            |client: &Client| Server { client: client.clone(), connection: Mutex::default() };
        Self(clients.iter().map(server).collect())
    }

    pub(super) async fn answers(&self) -> Result<(), Error> {
        self.accepts(&redis::cmd("PING")).await
    }

    /// The key never exists, so this writes nothing. A server that refuses writes refuses it too.
    pub(super) async fn takes_writes(&self) -> Result<(), Error> {
        self.accepts(redis::cmd("SET").arg(&["lockstorm-never-set", "", "XX"])).await
    }

    async fn accepts(&self, command: &Cmd) -> Result<(), Error> {
        let mut replies = FuturesUnordered::from_iter(self.0.iter().map(|it| it.send(command)));
        let (mut needed, mut cause) = (self.0.len() / 2 + 1, String::new());
        while let Some(reply) = replies.next().await {
            match reply {
                Ok(()) if needed == 1 => return Ok(()),
                Ok(()) => needed -= 1,
                Err(error) => cause = error.to_string(),
            }
        }
        Err(Error::Unknown(format!("no majority of the servers works: {cause}")))
    }
}

impl Server {
    async fn send(&self, command: &Cmd) -> RedisResult<()> {
        let kept = self.connection.lock().clone();
        if let Some(mut connection) = kept {
            match command.query_async(&mut connection).await {
                // It may have broken long ago, which says nothing of the server now.
                Err(error) if error.is_unrecoverable_error() => {}
                Err(error) if error.is_timeout() => {
                    *self.connection.lock() = None;
                    return Err(error);
                }
                reply => return reply,
            }
        }
        let mut connection = self.client.get_multiplexed_async_connection().await?;
        *self.connection.lock() = Some(connection.clone());
        command.query_async(&mut connection).await
    }
}
