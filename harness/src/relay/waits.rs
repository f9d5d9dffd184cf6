//! Turns an acquire that may wait into single tries, for a driver that cannot limit a wait.

use std::collections::{BTreeMap, HashMap};
use std::time::{Duration, Instant};

use lockstorm_protocol::BUSY;
use lockstorm_protocol::driver::Message;
use serde_json::Value;

/// The pause varies, so that clients which split a vote do not meet again.
const PAUSE_MS: std::ops::RangeInclusive<u64> = 50..=150;
/// Forgetting an older one only makes the deadlines of its renewals earlier.
const MOST_OFFSETS: usize = 10_000;

#[derive(Default)]
pub(super) struct Waits {
    pub(super) are_needed: bool,
    open: HashMap<u64, Wait>,
    /// The ids of the acquires that are between two tries, with their hosts, by the next try.
    paused: BTreeMap<(Instant, u64), usize>,
    /// The milliseconds from an acquire's first try to its latest, by its id.
    offsets: BTreeMap<u64, u64>,
}

struct Wait {
    one_try: Value,
    began: Instant,
    limit: Duration,
}

impl Waits {
    /// Makes a single try of an acquire, and lets a cancel end a wait after its next try.
    pub(super) fn begin(&mut self, request: &mut Value) {
        if let Some(wait) = request["target"].as_u64().and_then(|id| self.open.get_mut(&id)) {
            wait.limit = Duration::ZERO;
        }
        let is_ours = self.are_needed && request["op"] == "acquire";
        if let (true, Some(id), Some(millis @ 1..)) =
            (is_ours, request["id"].as_u64(), request["wait_ms"].as_u64())
        {
            request["wait_ms"] = 0.into();
            let (began, limit) = (Instant::now(), Duration::from_millis(millis));
            self.open.insert(id, Wait { one_try: request.clone(), began, limit });
        }
    }

    /// Returns whether this is a refusal that another try will follow.
    pub(super) fn tries_again(&mut self, host: usize, message: &Message) -> bool {
        let wait = self.open.get(&message.id).filter(|_| message.is_refusal(BUSY));
        let Some(left) = wait.and_then(|wait| wait.limit.checked_sub(wait.began.elapsed())) else {
            return false;
        };
        let pause = Duration::from_millis(rand::random_range(PAUSE_MS)).min(left);
        self.paused.insert((Instant::now() + pause, message.id), host);
        true
    }

    pub(super) fn time_to_next_try(&self) -> Duration {
        let next = self.paused.keys().next();
        next.map_or(Duration::MAX, |(due, _)| due.saturating_duration_since(Instant::now()))
    }

    /// Returns a try that is due, with its host.
    pub(super) fn next_try(&mut self) -> Option<(usize, Value)> {
        let due = self.paused.first_entry().filter(|entry| entry.key().0 <= Instant::now())?;
        let ((_, id), host) = due.remove_entry();
        let wait = self.open.get(&id)?;
        self.offsets.insert(id, wait.began.elapsed().as_millis() as u64);
        if self.offsets.len() > MOST_OFFSETS {
            self.offsets.pop_first();
        }
        Some((host, wait.one_try.clone()))
    }

    /// The driver counts `valid_ms` from the try that was granted, and the harness from its request.
    pub(super) fn count_from_the_first_try(&self, message: &Message, fields: &mut Value) {
        if let Some((valid, offset)) = message.valid_ms.zip(self.offsets.get(&message.id)) {
            fields["valid_ms"] = valid.saturating_add(*offset).into();
        }
    }

    pub(super) fn end(&mut self, answer: &Message) {
        self.open.remove(&answer.id);
    }
}

#[cfg(test)]
mod tests {
    use lockstorm_protocol::EventType;
    use serde_json::json;

    use super::*;

    #[test]
    fn a_wait_is_tried_again_until_it_is_over_and_its_deadline_counts_from_the_start() {
        let mut waits = Waits { are_needed: true, ..Waits::default() };
        let mut request = json!({"id": 7, "op": "acquire", "wait_ms": 3_600_000});
        waits.begin(&mut request);
        assert_eq!(request["wait_ms"], 0);
        let busy = Message::error(7, EventType::Fail, BUSY);
        assert!(!waits.tries_again(3, &Message::error(7, EventType::Info, "timed out")));
        assert!(waits.tries_again(3, &busy));

        waits.open.get_mut(&7).unwrap().began -= Duration::from_secs(2);
        waits.paused = BTreeMap::from([((Instant::now(), 7), 3)]);
        assert_eq!(waits.next_try(), Some((3, request)));
        let (grant, mut fields) = (Message { valid_ms: Some(500), ..Message::ok(7) }, json!({}));
        waits.count_from_the_first_try(&grant, &mut fields);
        assert!(fields["valid_ms"].as_u64().unwrap() >= 2500);

        waits.begin(&mut json!({"id": 8, "op": "cancel", "target": 7}));
        assert!(!waits.tries_again(3, &busy));
    }
}
