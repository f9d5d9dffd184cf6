//! Faults that are aimed at a command. A trap looks only for the lock's name and the word
//! `SUBSCRIBE` in what a worker sends, so it works for any client library.

use std::collections::BTreeSet;
use std::sync::Arc;

use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::{Endpoint, Link};

#[derive(Clone, Copy, Eq, PartialEq)]
pub enum TrapAction {
    /// The subscription is delivered when the trap is lifted.
    HoldSubscribe,
    /// The command runs, and its reply is delivered when the trap is lifted.
    HoldReply,
    /// The command runs. Its connection goes silent, and is closed when the trap is lifted.
    DropReply,
    /// The command runs, and a reset comes in place of its reply.
    ResetOnReply,
}

pub struct Trap {
    pub(super) action: TrapAction,
    workers: Vec<usize>,
    key: Option<String>,
    /// It takes at most one reply on each link, so that a resend gets through.
    sprung_on: watch::Sender<BTreeSet<Link>>,
    pub(super) lifted: CancellationToken,
}

impl Trap {
    /// Without a `key`, a command on any key springs it.
    pub fn new(action: TrapAction, workers: &[usize], key: Option<&str>) -> Arc<Self> {
        Arc::new(Self {
            action,
            workers: workers.to_vec(),
            key: key.map(str::to_owned),
            sprung_on: watch::Sender::default(),
            lifted: CancellationToken::new(),
        })
    }

    pub async fn sprung(&self) {
        _ = self.sprung_on.subscribe().wait_for(|links| !links.is_empty()).await;
    }

    /// Returns the number of links on which it sprang.
    pub fn lift(&self) -> usize {
        self.lifted.cancel();
        self.sprung_on.borrow().len()
    }

    pub(super) fn wants(&self, link: Link, request: &[u8]) -> bool {
        let (Endpoint::Worker(worker), false) = (link.0, self.lifted.is_cancelled()) else {
            return false;
        };
        if !self.workers.contains(&worker) {
            return false;
        }
        let text = String::from_utf8_lossy(request);
        let lower = text.to_ascii_lowercase();
        let (all, leaving) = (lower.matches("subscribe\r").count(), lower.matches("unsubscribe\r"));
        let suits = match self.action {
            TrapAction::HoldSubscribe => all > leaving.count(),
            // Some locks read their key before they try to take it.
            _ => all == 0 && !is_a_read(&lower) && !self.sprung_on.borrow().contains(&link),
        };
        suits && self.key.as_ref().is_none_or(|key| names(&text, key))
    }

    /// Returns false if the trap has been lifted.
    pub(super) fn spring(&self, link: Link) -> bool {
        !self.lifted.is_cancelled() && {
            self.sprung_on.send_modify(|links| _ = links.insert(link));
            true
        }
    }
}

fn is_a_read(request: &str) -> bool {
    let words = Vec::from_iter(request.lines().take(6));
    matches!(words[..], ["*2", _, "get" | "exists" | "ttl" | "pttl", _, _])
}

/// Libraries add prefixes and hash tags to a lock's name.
fn names(request: &str, key: &str) -> bool {
    request.match_indices(key).any(|(start, _)| {
        request[..start].ends_with(['\n', ':', '{'])
            && request[start + key.len()..].starts_with(['\r', '}'])
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const LINK: Link = (Endpoint::Worker(1), Endpoint::Node(0));

    fn wants(trap: &Trap, command: &str) -> bool {
        let packed = redis::Cmd::new().arg(Vec::from_iter(command.split('|'))).get_packed_command();
        trap.wants(LINK, &packed)
    }

    #[test]
    fn a_trap_takes_only_its_own_kind_of_command_on_its_own_key() {
        let reply = Trap::new(TrapAction::DropReply, &[1], Some("a"));
        let subscription = Trap::new(TrapAction::HoldSubscribe, &[1], Some("a"));
        let cases = [
            ("EVALSHA|3f|1|a|owner", true, false),
            ("SET|lock:a|1|NX", true, false),
            ("GET|lock:a", false, false),
            ("EVAL|-- takes a lock|1|b|07fa", false, false),
            ("SSUBSCRIBE|channel:{a}", false, true),
            ("subscribe|channel:{a}:owner", false, true),
            ("SUBSCRIBE|channel:{b}", false, false),
            ("UNSUBSCRIBE|channel:{a}", false, false),
        ];
        for (command, for_reply, for_subscription) in cases {
            let wanted = (wants(&reply, command), wants(&subscription, command));
            assert_eq!(wanted, (for_reply, for_subscription), "{command}");
        }
        assert!(!wants(&Trap::new(TrapAction::DropReply, &[0], None), "PING"));
    }

    #[test]
    fn a_resend_gets_through() {
        let trap = Trap::new(TrapAction::DropReply, &[1], None);
        assert!(wants(&trap, "PING") && trap.spring(LINK) && !wants(&trap, "PING"));
        assert_eq!(trap.lift(), 1);
    }
}
