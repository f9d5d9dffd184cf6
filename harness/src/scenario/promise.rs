//! What a scenario promises. This comes from the scenario alone; checkers never see it.

use serde::Serialize;

use super::{Scenario, Topology};

#[derive(Clone, Copy, Debug, Eq, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Strength {
    MustHold,
    MayBreak,
}

#[derive(Clone, Copy, Debug, Serialize)]
pub struct Promise {
    #[serde(rename = "promise")]
    pub strength: Strength,
    #[serde(rename = "promise_reason")]
    pub reason: &'static str,
}

impl Scenario {
    /// Whether a failover can promote a replica that lacks a grant.
    pub fn may_lose_grants(&self) -> bool {
        self.allows_failover() && self.knobs.replica_acks < self.topology.replicas()
    }

    /// Under partitions, exclusion and the token properties stand or fall together.
    pub fn promise(&self) -> Promise {
        use Strength::{MayBreak, MustHold};
        let (strength, reason) = if self.may_lose_grants() && self.knobs.expect_safe {
            (MustHold, "--expect safe asks for it")
        } else if self.may_lose_grants() {
            (MayBreak, "a failover can promote a replica that never saw the grant")
        } else if self.allows_failover() {
            (MustHold, "every replica acknowledges a grant, so whichever is promoted has it")
        } else if self.nemeses.is_empty() {
            (MustHold, "no fault is injected")
        } else if self.topology == Topology::Independent {
            (MustHold, "any two quorums share a server, and no server forgets")
        } else {
            (MustHold, "the key outlives the deadline of a holder that is cut off")
        };
        Promise { strength, reason }
    }
}

#[cfg(test)]
mod tests {
    use super::Strength::{MayBreak, MustHold};
    use crate::scenario::Nemesis::{None, Partition};
    use crate::scenario::Topology::{Cluster, Independent, Sentinel, Standalone};
    use crate::scenario::{Knobs, LockKind, Scenario};

    #[test]
    fn only_a_failover_without_every_acknowledgement_may_break_a_lock() {
        let cases = [
            (Standalone, Partition, 0, false, MustHold),
            (Independent, Partition, 0, false, MustHold),
            (Cluster, None, 0, false, MustHold),
            (Cluster, Partition, 0, false, MayBreak),
            (Cluster, Partition, 0, true, MustHold),
            (Cluster, Partition, 1, false, MustHold),
            (Sentinel, Partition, 1, false, MayBreak),
            (Sentinel, Partition, 2, false, MustHold),
        ];
        for (topology, nemesis, replica_acks, expect_safe, expected) in cases {
            let knobs = Knobs { replica_acks, expect_safe, ..Knobs::DEFAULT };
            let scenario = Scenario::new(LockKind::Multi, topology, &[nemesis], 0, knobs).unwrap();
            assert_eq!(scenario.promise().strength, expected, "{:?}", scenario.flags());
        }
    }
}
