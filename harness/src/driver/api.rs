//! What the protocol loop needs of a lock.

use std::convert::Infallible;
use std::future::pending;
use std::time::{Duration, Instant};

use lockstorm_protocol::driver::{Call, Init, Introduction, Message, UNSUPPORTED};
use lockstorm_protocol::history::ClientNote;
use lockstorm_protocol::{BUSY, EventType, NOT_OWNER, Share};
use serde_json::Value;

use super::output::send;

/// One worker's connection to the lock under test. All of the worker's clients share it.
pub trait Driver: Send + Sized + Sync + 'static {
    /// What a successful acquire returns.
    type Hold: Hold;

    /// Connects to the servers. Return [`Error::Unsupported`] for a lock or a topology that you
    /// lack, and the harness tries another.
    fn connect(init: &Init) -> impl Future<Output = Result<Self, Error>>;

    /// Says what the lock can do. A run asks for, and checks, only what is declared here.
    fn introduction(&self) -> Introduction;

    /// Takes the lock, and keeps trying for as long as the request may wait. The future is dropped
    /// if the harness cancels the acquire.
    fn acquire(&self, request: Acquire) -> impl Future<Output = Result<Self::Hold, Error>> + Send;

    /// Performs an operation on a data object. Only Lockstorm's own driver is asked to.
    #[doc(hidden)]
    fn call(&self, _call: Call) -> impl Future<Output = Result<Value, Error>> + Send {
        async { Err(Error::Unsupported) }
    }

    /// Runs once the input has ended and every hold has been dropped.
    fn shutdown(&self) -> impl Future<Output = ()> + Send {
        async {}
    }
}

/// One grant of a lock, or one reentry into it. It is dropped without a release when its client is
/// retired, and must then stop renewing.
pub trait Hold: Send + Sized + Sync + 'static {
    /// Lets go of the lock. Return [`Error::NotOwner`] if it was no longer this holder's.
    fn release(self) -> impl Future<Output = Result<(), Error>> + Send;

    /// The fencing token for `key`, if the driver declares `Tokens`.
    fn token(&self, _key: &str) -> Option<u64> {
        None
    }

    /// Until when the holder may trust the lock, if the driver declares `Deadline`. Err early.
    fn deadline(&self) -> Option<Instant> {
        None
    }

    /// Waits for a renewal to move the deadline past `known`. Returns the new deadline, or `None`
    /// once the library says that the lock is lost.
    fn next_deadline(&self, _known: Instant) -> impl Future<Output = Option<Instant>> + Send {
        pending()
    }

    /// Whether the library has told its holder that the lock is gone.
    fn is_lost(&self) -> bool {
        false
    }

    /// Takes the lock once more, if the driver declares `Reentrant`.
    fn reenter(&self) -> impl Future<Output = Result<Self, Error>> + Send {
        async { Err(Error::Unsupported) }
    }

    /// Makes the lease last for `lease` from now, if the driver declares `Extend`. Return
    /// [`Error::NotOwner`] if the lock is no longer this holder's.
    fn extend(&self, _lease: Duration) -> impl Future<Output = Result<(), Error>> + Send {
        async { Err(Error::Unsupported) }
    }

    /// Takes the read side of a write lock. Only Lockstorm's own driver is asked to.
    #[doc(hidden)]
    fn enter_as_reader(&self) -> impl Future<Output = Result<Self, Error>> + Send {
        async { Err(Error::Unsupported) }
    }
}

/// A driver of data objects grants nothing.
impl Hold for Infallible {
    async fn release(self) -> Result<(), Error> {
        match self {}
    }
}

/// One request for a lock.
#[non_exhaustive]
pub struct Acquire {
    /// The lock's name. Only a MultiLock is asked for several.
    pub keys: Vec<String>,
    /// How long to keep trying. Zero is one try.
    pub wait: Duration,
    pub(super) share: Share,
    pub(super) id: u64,
}

impl Acquire {
    /// Returns the only key, or [`Error::Unsupported`] if there are several.
    pub fn key(&self) -> Result<&str, Error> {
        if let [key] = &self.keys[..] { Ok(key) } else { Err(Error::Unsupported) }
    }

    /// Returns what a driver that declares `Fair` calls once this acquire has its place in the queue.
    pub fn on_queued(&self) -> impl Fn() + Send + Sync + 'static {
        let id = self.id;
        move || send(&Message::note(id, ClientNote::Queued))
    }
}

/// Why a request did not succeed. With `?`, any other error becomes [`Error::Unknown`].
#[derive(Debug)]
#[non_exhaustive]
pub enum Error {
    /// Another client holds the lock.
    Busy,
    /// The caller does not hold the lock.
    NotOwner,
    /// The driver lacks this lock, topology or operation.
    Unsupported,
    /// The request certainly had no effect.
    Failed(String),
    /// The request may have had its effect, or may yet. When in doubt, say this.
    Unknown(String),
}

impl<E: std::error::Error> From<E> for Error {
    fn from(error: E) -> Self {
        Self::Unknown(error.to_string())
    }
}

impl Error {
    pub(super) fn failed(cause: impl std::fmt::Display) -> Self {
        Self::Failed(format!("{cause:#}"))
    }

    pub(super) fn answer(self, id: u64) -> Message {
        match self {
            Self::Busy => Message::error(id, EventType::Fail, BUSY),
            Self::NotOwner => Message::error(id, EventType::Fail, NOT_OWNER),
            Self::Unsupported => Message::error(id, EventType::Fail, UNSUPPORTED),
            Self::Failed(cause) => Message::error(id, EventType::Fail, cause),
            Self::Unknown(cause) => Message::error(id, EventType::Info, cause),
        }
    }
}
