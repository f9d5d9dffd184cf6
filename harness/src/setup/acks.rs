//! What a run asks of a lock about replicas, and what follows if it asks nothing.

use std::fmt;
use std::time::Duration;

use lockstorm_protocol::driver::Capability;
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;

use super::Setup;

/// Beyond a lease, a lock that survives a failover has this long to grant on the new primary.
const PROMOTION_MARGIN: Duration = Duration::from_secs(5);

/// It is stored as a number or as `"default"`, so that a reader that knows only numbers refuses
/// the latter and does not take it for 0.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Acks {
    /// This many replicas must acknowledge each grant and renewal.
    Count(usize),
    /// The lock is left as it comes.
    Default,
}

impl Acks {
    pub const NONE: Self = Self::Count(0);
    pub const DEFAULT_WORD: &str = "default";

    /// How many replicas the lock is told to wait for.
    pub fn count(self) -> usize {
        match self {
            Self::Count(count) => count,
            Self::Default => 0,
        }
    }
}

impl fmt::Display for Acks {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Count(count) => count.fmt(formatter),
            Self::Default => formatter.write_str(Self::DEFAULT_WORD),
        }
    }
}

impl Serialize for Acks {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Count(count) => count.serialize(serializer),
            Self::Default => serializer.serialize_str(Self::DEFAULT_WORD),
        }
    }
}

impl<'de> Deserialize<'de> for Acks {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        match Value::deserialize(input)? {
            Value::String(word) if word.eq_ignore_ascii_case(Self::DEFAULT_WORD) => {
                Ok(Self::Default)
            }
            other => usize::deserialize(other).map(Self::Count).map_err(|_| {
                D::Error::custom("`replica_acks` must be a number of replicas, or \"default\"")
            }),
        }
    }
}

impl Setup {
    /// Whether the lock is left as it comes, and has declared that it then survives a failover.
    pub fn survives_failover(&self) -> bool {
        self.has_safe_default && self.knobs.replica_acks == Acks::Default
    }

    /// For how long such a lock may grant nothing on a new primary, while the old one's leases end.
    pub fn promotion_wait(&self) -> Option<Duration> {
        // Beside another driver it still waits, although that can no longer keep every rival out.
        let waits = self.has_safe_default || self.has(Capability::SurvivesFailover);
        (waits && self.knobs.replica_acks == Acks::Default && self.can_fail_over())
            .then(|| self.knobs.lease + PROMOTION_MARGIN)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_count_is_stored_as_a_number_and_the_default_as_a_word() {
        for (acks, stored) in [(Acks::Count(2), "2"), (Acks::Default, "\"default\"")] {
            assert_eq!(serde_json::to_string(&acks).unwrap(), stored);
            assert_eq!(serde_json::from_str::<Acks>(stored).unwrap(), acks);
        }
        for wrong in ["-1", "1.5", "\"all\"", "null"] {
            let error = serde_json::from_str::<Acks>(wrong).unwrap_err().to_string();
            assert!(error.contains("a number of replicas, or \"default\""), "{error}");
        }
    }
}
