//! Faults that are aimed at a command. A trap looks only at a command's name, and for the lock's
//! name in its arguments, so it works for any client library.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Instant;

use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::wire::{Command, Exchange, Verb};
use super::{Endpoint, KeyName, Link};

/// Some locks read their key before they try to take it.
const READS: [&str; 5] = ["GET", "EXISTS", "TTL", "PTTL", "WATCH"];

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

impl TrapAction {
    /// Whether what was caught arrives in the end.
    pub(super) fn delivers(self) -> bool {
        matches!(self, Self::HoldSubscribe | Self::HoldReply)
    }
}

pub struct Trap {
    pub(super) action: TrapAction,
    workers: Vec<usize>,
    key: Option<KeyName>,
    /// Commands that were sent before this are left alone.
    made: Instant,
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
            key: key.map(KeyName::new),
            made: Instant::now(),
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

    /// Returns whether it springs on this command, before the server has it.
    pub(super) fn catches_request(&self, link: Link, command: &Command) -> bool {
        self.action == TrapAction::HoldSubscribe
            && command.verb == Verb::Subscribe
            && self.is_aimed_at(link, command)
            && self.spring(link)
    }

    /// Returns whether it springs on the one reply that answers all these commands.
    pub(super) fn catches_reply(&self, link: Link, exchanges: &[Exchange]) -> bool {
        let suits = |Exchange { command, succeeded, .. }: &Exchange| {
            *succeeded
                && self.is_aimed_at(link, command)
                && !matches!(command.verb, Verb::Subscribe | Verb::Unsubscribe)
                && !READS.iter().any(|read| command.is(&[read]))
        };
        self.action != TrapAction::HoldSubscribe
            && exchanges.iter().any(suits)
            && !self.sprung_on.borrow().contains(&link)
            && self.spring(link)
    }

    fn is_aimed_at(&self, link: Link, command: &Command) -> bool {
        let has_key = |key: &KeyName| command.arguments().any(|it| key.is_in(it));
        !self.lifted.is_cancelled()
            && matches!(link.0, Endpoint::Worker(worker) if self.workers.contains(&worker))
            && command.sent >= self.made
            && self.key.as_ref().is_none_or(has_key)
    }

    /// Returns false if the trap has been lifted.
    fn spring(&self, link: Link) -> bool {
        !self.lifted.is_cancelled() && {
            self.sprung_on.send_modify(|links| _ = links.insert(link));
            true
        }
    }
}

#[cfg(test)]
mod tests {
    use std::net::Ipv4Addr;

    use lockstorm_testbed::{Server, soon};
    use tokio::io::{AsyncReadExt, AsyncWriteExt};
    use tokio::net::TcpStream;

    use super::super::wire::Conversation;
    use super::super::{Network, Service};
    use super::*;
    use crate::process::Supervisor;

    const LINK: Link = (Endpoint::Worker(1), Endpoint::Node(0));

    fn catches(trap: &Trap, command: &str) -> bool {
        let packed = redis::Cmd::new().arg(Vec::from_iter(command.split('|'))).get_packed_command();
        let mut conversation = Conversation::default();
        trap.catches_request(LINK, conversation.read_request(&packed, Instant::now()).1.unwrap())
            || trap.catches_reply(LINK, conversation.read_reply(b":1\r\n").1)
    }

    #[test]
    fn a_trap_takes_only_its_own_kind_of_command_on_its_own_key() {
        let cases = [
            ("EVALSHA|3f|1|a|owner", true, false),
            ("SET|lock:a|1|NX", true, false),
            ("SET|a|unsubscribe", true, false),
            ("GET|lock:a", false, false),
            ("EVAL|-- takes {a} lock|1|b|07fa", false, false),
            ("SSUBSCRIBE|channel:{a}", false, true),
            ("subscribe|channel:{a}:owner", false, true),
            ("SUBSCRIBE|channel:{b}", false, false),
            ("UNSUBSCRIBE|channel:{a}", false, false),
        ];
        for (command, for_reply, for_subscription) in cases {
            let caught = [TrapAction::DropReply, TrapAction::HoldSubscribe]
                .map(|action| catches(&Trap::new(action, &[1], Some("a")), command));
            assert_eq!(caught, [for_reply, for_subscription], "{command}");
        }
        assert!(!catches(&Trap::new(TrapAction::DropReply, &[0], None), "PING"));
    }

    #[test]
    fn a_resend_gets_through() {
        let trap = Trap::new(TrapAction::DropReply, &[1], None);
        assert!(catches(&trap, "PING") && !catches(&trap, "PING"));
        assert_eq!(trap.lift(), 1);
    }

    /// Connects to `server` through the proxy, as worker 0.
    async fn connect(server: &Server, trap: &Arc<Trap>) -> TcpStream {
        let network = Network::new(Supervisor::default(), 1);
        network.add_worker(0, rustix::process::getpgrp().as_raw_pid());
        network.set_trap(trap);
        let port = network.front(Ipv4Addr::LOCALHOST, 0, Service::Data, server.address()).await;
        TcpStream::connect((Ipv4Addr::LOCALHOST, port.unwrap())).await.unwrap()
    }

    #[tokio::test]
    async fn in_a_pipeline_the_replies_before_the_trapped_one_arrive() {
        let (server, trap) = (Server::start(), Trap::new(TrapAction::DropReply, &[0], Some("a")));
        let mut client = connect(&server, &trap).await;
        client.write_all(b"INCR b\r\nMULTI\r\nINCR a\r\nEXEC\r\nINCR b\r\n").await.unwrap();
        let mut before = [0; 18];
        soon(client.read_exact(&mut before)).await.unwrap();
        assert_eq!(&before, b":1\r\n+OK\r\n+QUEUED\r\n");
        soon(trap.sprung()).await;
        assert_eq!((server.ask::<u64>("GET a"), trap.lift()), (1, 1));
        assert!(soon(client.read_u8()).await.is_err());
    }

    #[tokio::test]
    async fn oversized_and_malformed_commands_pass_untouched() {
        let (server, trap) = (Server::start(), Trap::new(TrapAction::DropReply, &[0], Some("a")));
        let mut client = connect(&server, &trap).await;
        let value = "0123456789".repeat(100_000);
        let set = redis::cmd("SET").arg("b").arg(&value).get_packed_command();
        client.write_all(&[&set[..], b"GET b\r\n"].concat()).await.unwrap();
        let expected = format!("+OK\r\n$1000000\r\n{value}\r\n");
        let mut replies = vec![0; expected.len()];
        soon(client.read_exact(&mut replies)).await.unwrap();
        assert!(replies == expected.as_bytes());

        let mut complaint = String::new();
        client.write_all(b"*1\r\n:1\r\n").await.unwrap();
        soon(client.read_to_string(&mut complaint)).await.unwrap();
        assert!(complaint.starts_with("-ERR Protocol error"), "{complaint}");
    }
}
