//! The harness's own uses of a lock. Each is made by a new client, and none is recorded.

use std::time::Duration;

use lockstorm_protocol::driver::{Message, Operation};
use lockstorm_protocol::{EventType, Keyed, Share};

use super::Session;

impl Session {
    /// Acquires `key` as a new client and releases it, with nothing recorded. Returns the acquire's
    /// answer, however long that takes.
    pub async fn probe(&self, key: &str, share: Share, wait: Duration) -> Message {
        let process = self.spare_process();
        let keyed = || Keyed::new(&[key.to_owned()], &[]);
        let acquire =
            Operation::Acquire { process, keyed: keyed(), wait_ms: self.wait_ms(wait), share };
        let answer = self.ask(acquire).await;
        // A release that blocks on a silent server must not count against the acquire.
        drop(self.post(match answer.kind {
            EventType::Ok => Operation::Release { process, keyed: keyed() },
            _ => Operation::Retire { process },
        }));
        answer
    }

    /// Like `probe`, but it waits for the release too. Returns whether both succeeded.
    pub async fn acquire_and_release(&self, keys: &[String], share: Share, wait: Duration) -> bool {
        let process = self.spare_process();
        let (keyed, wait_ms) = (|| Keyed::new(keys, &[]), self.wait_ms(wait));
        let is_ok = async |operation| self.ask(operation).await.kind == EventType::Ok;
        is_ok(Operation::Acquire { process, keyed: keyed(), wait_ms, share }).await
            && is_ok(Operation::Release { process, keyed: keyed() }).await
    }

    /// Has one new client take and release `key`, with nothing recorded, until `goes_on` says no
    /// to a round's number or a call fails.
    pub async fn use_repeatedly(&self, key: &str, share: Share, goes_on: impl Fn(usize) -> bool) {
        let process = self.spare_process();
        let (keyed, wait_ms) = (|| Keyed::new(&[key.to_owned()], &[]), 1000);
        let is_ok = async |operation| self.ask(operation).await.kind == EventType::Ok;
        let mut round = 0;
        while goes_on(round)
            && is_ok(Operation::Acquire { process, keyed: keyed(), wait_ms, share }).await
            && is_ok(Operation::Release { process, keyed: keyed() }).await
        {
            round += 1;
        }
        self.ask(Operation::Retire { process }).await;
    }
}
