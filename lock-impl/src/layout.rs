//! Redisson's names for the keys and channels of one lock or object. Those that every lock needs
//! come in pieces, which a call joins in its own buffer.

use crate::error::{Error, Result};

const MAX_NAME_BYTES: usize = 64 * 1024;
const SLOT_COUNT: u16 = 16384;

#[derive(Debug)]
pub(crate) struct Layout {
    /// The object's main key. For a lock, it is a hash from owner to hold count.
    pub(crate) lock: String,
    pub(crate) slot: u16,
    pub(crate) tagged: String,
}

impl Layout {
    pub(crate) fn new(prefix: &str, name: &str, on_cluster: bool) -> Result<Self> {
        if name.is_empty() || name.len() > MAX_NAME_BYTES {
            return Err(Error::invalid(format!(
                "a name has {} bytes; give it 1 to {MAX_NAME_BYTES}",
                name.len()
            )));
        }
        let lock = [prefix, name].concat();
        let tagged = if lock.contains('{') { lock.clone() } else { ["{", &lock, "}"].concat() };
        if on_cluster && hash_tag(&tagged) != Some(hash_tag(&lock).unwrap_or(&lock)) {
            return Err(Error::invalid(format!(
                "the keys of {lock:?} would land in different Cluster slots; \
                 remove its braces, or give it a whole hash tag such as {{order:1}}"
            )));
        }
        Ok(Self { slot: if on_cluster { slot_of(&lock) } else { 0 }, lock, tagged })
    }

    pub(crate) fn channel(&self) -> [&str; 2] {
        ["redisson_lock__channel:", &self.tagged]
    }

    pub(crate) fn waiter_channel(&self, owner: &str) -> String {
        format!("{}:{owner}", self.channel().concat())
    }

    pub(crate) fn token_counter(&self) -> [&str; 2] {
        ["redisson_lock_token:", &self.tagged]
    }

    pub(crate) fn queue(&self) -> String {
        ["redisson_lock_queue:", &self.tagged].concat()
    }

    pub(crate) fn waiter_timeouts(&self) -> String {
        ["redisson_lock_timeout:", &self.tagged].concat()
    }

    /// This key is not Redisson's. It has the true deadlines of waiters that are behind a Java one.
    pub(crate) fn waiter_deadlines(&self) -> String {
        ["redisson_lock_deadline:", &self.tagged].concat()
    }

    pub(crate) fn read_write_channel(&self) -> [&str; 2] {
        ["redisson_rwlock:", &self.tagged]
    }

    /// This key never exists. Naming it makes Cluster refuse a script while the slot migrates. That
    /// is needed because a call cannot name the readers' timeout keys, which may then be on either
    /// node.
    pub(crate) fn migration_guard(&self) -> String {
        [&self.tagged, ":rwlock_timeout"].concat()
    }

    pub(crate) fn semaphore_channel(&self) -> [&str; 2] {
        ["redisson_sc:", &self.tagged]
    }

    pub(crate) fn permit_deadlines(&self) -> String {
        format!("{}:timeout", self.tagged)
    }

    /// This key is not Redisson's. It records who took a plain semaphore's permits, so that a
    /// resent command cannot take or return them twice, and it counts the withdrawn acquires.
    pub(crate) fn permit_receipts(&self) -> String {
        format!("{}:receipts", self.tagged)
    }

    /// A short-lived key that makes Redis refuse a late acquire which its owner has withdrawn.
    pub(crate) fn unlock_latch<'a>(&'a self, owner: &'a str) -> [&'a str; 4] {
        ["redisson_unlock_latch:", &self.tagged, ":", owner]
    }
}

fn hash_tag(key: &str) -> Option<&str> {
    let (tag, _) = key.split_once('{')?.1.split_once('}')?;
    (!tag.is_empty()).then_some(tag)
}

pub(crate) fn slot_of(key: &str) -> u16 {
    checksum(hash_tag(key).unwrap_or(key)) % SLOT_COUNT
}

pub(crate) fn checksum(text: &str) -> u16 {
    crc16::State::<crc16::XMODEM>::calculate(text.as_bytes())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn derived_names_gain_braces_only_when_the_name_has_none() {
        let channel = |name| Layout::new("", name, false).unwrap().channel().concat();
        assert_eq!(channel("a"), "redisson_lock__channel:{a}");
        assert_eq!(channel("x{t}y"), "redisson_lock__channel:x{t}y");
    }

    #[test]
    fn a_name_is_accepted_on_cluster_only_if_all_its_keys_share_a_slot() {
        for name in ["a", "x{t}y", "{t}", "}{t}", "{{t}}"] {
            let layout = Layout::new("", name, true).unwrap();
            for key in
                [layout.channel().concat(), layout.queue(), layout.unlock_latch("o:1").concat()]
            {
                assert_eq!(slot_of(&key), layout.slot, "{key}");
            }
        }
        for name in ["a{", "a}b", "a{}b", "{}{t}", "}"] {
            assert!(Layout::new("", name, true).is_err(), "{name}");
            assert!(Layout::new("", name, false).is_ok(), "{name}");
        }
    }

    #[test]
    fn slots_use_the_checksum_of_the_cluster_specification() {
        assert_eq!(slot_of("123456789"), 0x31C3);
    }
}
