//! Marks what a harness creates outside its own process tree, so that `clean` can tell what a
//! dead one left from what is in use.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::fs::MetadataExt;
use std::str::FromStr;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering};
use std::{fmt, fs};

use anyhow::{Error, Result, bail};
use procfs::process::Process;

#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub struct Owner {
    user: u32,
    boot: u32,
    pid_namespace: u64,
    pid: i32,
    /// Tells the process from a later one with the same id.
    start_time: u64,
    /// Tests that run side by side in one process must not clean up after each other.
    serial: u64,
}

static THIS_PROCESS: LazyLock<Owner> = LazyLock::new(|| {
    let boot = procfs::sys::kernel::random::boot_id().unwrap_or_default();
    let pid = rustix::process::getpid().as_raw_pid();
    Owner {
        user: rustix::process::getuid().as_raw(),
        boot: boot.get(..8).and_then(|hex| u32::from_str_radix(hex, 16).ok()).unwrap_or(0),
        pid_namespace: fs::metadata("/proc/self/ns/pid").map_or(0, |namespace| namespace.ino()),
        pid,
        start_time: start_time(pid).unwrap_or(0),
        serial: 0,
    }
});

/// `None` if no such process runs.
fn start_time(pid: i32) -> Option<u64> {
    let stat = Process::new(pid).and_then(|process| process.stat()).ok()?;
    (stat.state != 'Z').then_some(stat.starttime)
}

impl Owner {
    /// This variable marks a driver, and its children inherit it.
    pub const VARIABLE: &str = "LOCKSTORM_OWNER";

    /// Returns an owner in this process that differs from every earlier one.
    pub fn next() -> Self {
        static SERIAL: AtomicU64 = AtomicU64::new(0);
        Self { serial: SERIAL.fetch_add(1, Ordering::Relaxed), ..*THIS_PROCESS }
    }

    /// Returns a short hash, which is enough to keep containers' names apart.
    pub fn short(&self) -> String {
        let mut hasher = DefaultHasher::new();
        self.hash(&mut hasher);
        format!("{:08x}", hasher.finish() as u32)
    }

    /// Whether this was a harness of the same user, and is certain to have ended.
    pub fn is_abandoned(&self) -> bool {
        let here = &*THIS_PROCESS;
        let visible = self.pid_namespace == here.pid_namespace;
        self.user == here.user
            && (self.boot != here.boot || visible && start_time(self.pid) != Some(self.start_time))
    }
}

impl fmt::Display for Owner {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { user, boot, pid_namespace, pid, start_time, serial } = self;
        write!(formatter, "v1-{user}-{boot}-{pid_namespace}-{pid}-{start_time}")?;
        if *serial > 0 { write!(formatter, "-{serial}") } else { Ok(()) }
    }
}

impl FromStr for Owner {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let ["v1", user, boot, namespace, pid, start, ref serial @ ..] =
            text.split('-').collect::<Vec<_>>()[..]
        else {
            bail!("{text:?} names no run of Lockstorm");
        };
        Ok(Self {
            user: user.parse()?,
            boot: boot.parse()?,
            pid_namespace: namespace.parse()?,
            pid: pid.parse()?,
            start_time: start.parse()?,
            serial: serial.first().map_or(Ok(0), |serial| serial.parse())?,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_this_users_dead_runs_are_abandoned() {
        let (first, live) = (Owner::next(), Owner::next());
        assert_ne!(first, live);
        for owner in [live, Owner { serial: 0, ..live }] {
            assert_eq!(owner.to_string().parse::<Owner>().unwrap(), owner);
        }
        let dead = Owner { start_time: live.start_time + 1, ..live };
        assert!(dead.is_abandoned() && Owner { boot: !live.boot, ..live }.is_abandoned());
        let (foreign, unseen) =
            (Owner { user: !live.user, ..dead }, Owner { pid_namespace: 1, ..dead });
        assert!(![live, foreign, unseen].iter().any(Owner::is_abandoned));
    }
}
