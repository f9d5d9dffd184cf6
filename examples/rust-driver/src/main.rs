//! A driver for the lock of the Redis manual: `SET NX PX`, and a release that checks the owner.
//!
//! With the option `release=blind`, the release deletes the key whoever owns it.

use std::process::ExitCode;
use std::time::{Duration, Instant};

use lockstorm::driver::{Acquire, Capability, Driver, Error, Hold, Init, Introduction, serve};
use redis::aio::MultiplexedConnection;

const RELEASE: &str =
    "return redis.call('GET', KEYS[1]) == ARGV[1] and redis.call('DEL', KEYS[1]) or 0";
const BLIND_RELEASE: &str = "return redis.call('DEL', KEYS[1])";

struct SetNx {
    connection: MultiplexedConnection,
    lease_ms: u64,
    release: &'static str,
}

struct Held {
    connection: MultiplexedConnection,
    release: redis::Cmd,
}

impl Driver for SetNx {
    type Hold = Held;

    async fn connect(init: &Init) -> Result<Self, Error> {
        if init.lock != "reentrant" || init.topology != "standalone" {
            return Err(Error::Unsupported);
        }
        let client = redis::Client::open(init.nodes[0].as_str())?;
        let is_blind = init.options.get("release").is_some_and(|value| value == "blind");
        Ok(Self {
            connection: client.get_multiplexed_async_connection().await?,
            lease_ms: init.lease_ms,
            release: if is_blind { BLIND_RELEASE } else { RELEASE },
        })
    }

    fn introduction(&self) -> Introduction {
        Introduction::new(&[Capability::NoSubscribe], &[]).library_version("example 1")
    }

    async fn acquire(&self, request: Acquire) -> Result<Held, Error> {
        let (key, owner) = (request.key()?, rand::random::<u64>());
        let (mut connection, began) = (self.connection.clone(), Instant::now());
        let mut set = redis::cmd("SET");
        set.arg(key).arg(owner).arg("NX").arg("PX").arg(self.lease_ms);
        while !set.query_async::<bool>(&mut connection).await? {
            if began.elapsed() >= request.wait {
                return Err(Error::Busy);
            }
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
        let mut release = redis::cmd("EVAL");
        release.arg(self.release).arg(1).arg(key).arg(owner);
        Ok(Held { connection, release })
    }
}

impl Hold for Held {
    async fn release(mut self) -> Result<(), Error> {
        let was_owner: bool = self.release.query_async(&mut self.connection).await?;
        if was_owner { Ok(()) } else { Err(Error::NotOwner) }
    }
}

fn main() -> ExitCode {
    serve::<SetNx>()
}
