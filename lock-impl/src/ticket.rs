//! The text by which one process hands a hold to another.
//!
//! A ticket reads `lockstorm-ticket:1,<lock>=<giver>,...,<checksum>`, with an entry for each server
//! of each member. `<lock>` is the lock's kind and a checksum of its key, and `<giver>` is what Redis
//! knows the giver's hold by. The last checksum catches a ticket that was cut short or changed, which
//! might otherwise name another reader of the same lock.

use std::collections::BTreeMap;
use std::fmt::{self, Write};
use std::str::FromStr;

use crate::Few;
use crate::error::{Error, Result};
use crate::layout::checksum;
use crate::lock_spec::{LockKind, LockSpec};
use crate::quorum_lease::QuorumLease;

const FORMAT: &str = "lockstorm-ticket:";
const VERSION: &str = "1";
const MAX_BYTES: usize = 1 << 20;

/// A hold on its way from [`hand_over`](crate::Guard::hand_over) to
/// [`take_over`](crate::Lock::take_over). Send it with `to_string`, and read it with `parse`.
///
/// Its text is one word of ASCII, of up to 1 MiB, and has a version.
#[derive(Clone, Debug, Eq, PartialEq)]
#[must_use = "the lock stays taken until the ticket is used or the lease ends"]
pub struct Ticket {
    /// The givers of each lock.
    givers: BTreeMap<String, Vec<String>>,
}

impl Ticket {
    pub(crate) fn of(quorum_leases: &[QuorumLease]) -> Self {
        let mut givers = BTreeMap::<_, Vec<_>>::new();
        for QuorumLease { spec, node_leases, .. } in quorum_leases {
            let ids = node_leases.iter().map(|node_lease| node_lease.id_in_redis());
            givers.entry(label(spec)).or_default().extend(ids);
        }
        Self { givers }
    }

    /// Returns `specs`, made to take this hold over. Each server is told all the givers of its
    /// lock, since the two processes may list their servers in different orders.
    pub(crate) fn apply_to(&self, specs: &[LockSpec]) -> Result<Few<LockSpec>> {
        let mut servers = BTreeMap::<_, usize>::new();
        specs
            .iter()
            .for_each(|spec| *servers.entry(label(spec)).or_default() += spec.clients.len());
        if !self.givers.iter().map(|(lock, givers)| (lock.clone(), givers.len())).eq(servers) {
            return Err(Error::invalid(
                "the ticket is for another lock; give this one the giver's kind, name, name prefix \
                 and servers",
            ));
        }
        let taking = |spec: &LockSpec| LockSpec {
            givers: Some(self.givers[&label(spec)].join(" ").into()),
            ..spec.clone()
        };
        Ok(specs.iter().map(taking).collect())
    }
}

fn label(spec: &LockSpec) -> String {
    let key = checksum(&[&spec.first_client().settings().prefix, &*spec.name].concat());
    let kind = match spec.kind {
        LockKind::Plain => "plain",
        LockKind::Fair => "fair",
        LockKind::RedLock => "redlock",
        LockKind::Read => "read",
        LockKind::Write => "write",
        LockKind::ExpirablePermits(count) | LockKind::PlainPermits(count) => {
            return format!("permits{count}.{key:04x}");
        }
    };
    format!("{kind}.{key:04x}")
}

impl fmt::Display for Ticket {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut text = [FORMAT, VERSION].concat();
        for (lock, givers) in &self.givers {
            givers.iter().try_for_each(|giver| write!(text, ",{lock}={giver}"))?;
        }
        write!(formatter, "{text},{:04x}", checksum(&text))
    }
}

impl FromStr for Ticket {
    type Err = Error;

    /// Letter case, a byte order mark and white space at either end do not matter.
    fn from_str(text: &str) -> Result<Self> {
        if text.len() > MAX_BYTES {
            let message =
                format!("the text has {} bytes, and no ticket over {MAX_BYTES}", text.len());
            return Err(Error::invalid(message));
        }
        let text = text.trim_start_matches('\u{feff}').trim().to_ascii_lowercase();
        let Some(rest) = text.strip_prefix(FORMAT) else {
            return Err(Error::invalid(format!("the text is no ticket; one starts with {FORMAT}")));
        };
        if rest.split_once(',').is_some_and(|(version, _)| version != VERSION) {
            return Err(Error::invalid(format!(
                "the ticket is not of version {VERSION}; upgrade this library to the giver's"
            )));
        }
        let damaged = || Error::invalid("the ticket was cut short or changed; pass it on whole");
        let (body, _) = text
            .rsplit_once(',')
            .filter(|(body, sum)| *sum == format!("{:04x}", checksum(body)))
            .ok_or_else(damaged)?;
        let mut givers = BTreeMap::<_, Vec<_>>::new();
        for entry in body.split(',').skip(1) {
            let (lock, giver) = entry.split_once('=').ok_or_else(damaged)?;
            givers.entry(lock.to_owned()).or_default().push(giver.to_owned());
        }
        Ok(Self { givers })
    }
}
