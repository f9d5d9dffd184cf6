use super::*;
use crate::scenario::Nemesis::*;
use crate::scenario::Topology::{self, Cluster, Independent, Sentinel, Standalone};
use crate::scenario::{Driver, Knobs, LockKind};
use crate::worker::protocol::Capability::{Deadline, Renew};
use crate::worker::protocol::Introduction;

/// Y or N for exclusion, fencing and token order.
fn promises(topology: Topology, nemeses: &[Nemesis], knobs: Knobs) -> String {
    let properties = [Property::Exclusion, Property::Fencing, Property::TokenOrder];
    letters(&properties, topology, nemeses, knobs)
}

fn letters(of: &[Property], topology: Topology, nemeses: &[Nemesis], knobs: Knobs) -> String {
    let scenario = Scenario::new(LockKind::Multi, topology, nemeses, 0, knobs);
    scenario.map_or("---".to_owned(), |scenario| letters_for(&scenario, of))
}

fn letters_for(scenario: &Scenario, of: &[Property]) -> String {
    let must_hold = |property| scenario.promise(property).strength == Strength::MustHold;
    of.iter().map(|&property| if must_hold(property) { 'Y' } else { 'N' }).collect()
}

#[test]
fn the_other_properties_follow_exclusion_fencing_or_a_rule_of_their_own() {
    use Property::*;
    let others = [LostUpdates, LostUpdatesFenced, Reentrancy, Fairness, Liveness, Cleanup];
    let plain = Knobs::DEFAULT;
    let slow = Knobs { hold: plain.lease, ..plain };
    let rows: [(&[Nemesis], Knobs, &str); 9] = [
        (&[], plain.clone(), "YYYYYY"),
        (&[], slow.clone(), "YYYYYY"),
        (&[], Knobs { fixed_lease: true, ..slow }, "NYYYYY"),
        (&[PauseClient], plain.clone(), "NYYYYY"),
        (&[Partition], plain.clone(), "NNNNYY"),
        (&[Partition], Knobs { expect_safe: true, ..plain }, "NYNNYY"),
        (&[Evict], plain.clone(), "NYNNYY"),
        (&[ClockClient], plain.clone(), "NYYYNN"),
        (&[ClockServer], Knobs { expect_safe: true, ..plain }, "NYNNNN"),
    ];
    for (nemeses, knobs, expected) in rows {
        assert_eq!(letters(&others, Cluster, nemeses, knobs), expected, "{nemeses:?}");
    }
}

fn exclusion_and_fencing(mut scenario: Scenario, nemesis: &[Nemesis]) -> String {
    scenario.nemeses = nemesis.to_vec();
    letters_for(&scenario, &[Property::Exclusion, Property::Fencing])
}

#[test]
fn promises_follow_imported_settings() {
    let rows: [(&str, Topology, &[Nemesis], &str); 12] = [
        ("appendonly no", Standalone, &[KillServerAof], "NN"),
        ("appendonly yes", Standalone, &[KillServerAof], "NN"),
        ("appendonly yes\nappendfsync always", Standalone, &[KillServerAof], "YY"),
        ("maxmemory 1gb", Standalone, &[EvictAllkeys], "YY"),
        ("maxmemory-policy allkeys-lru", Standalone, &[Evict], "YY"),
        ("maxmemory 1gb\nmaxmemory-policy allkeys-lru", Standalone, &[Evict], "NN"),
        ("maxmemory 1gb\nmaxmemory-policy volatile-ttl", Standalone, &[EvictAllkeys], "NY"),
        ("maxmemory 1gb\nmaxmemory-policy allkeys-lru", Standalone, &[], "YY"),
        ("maxmemory 2mb\nmaxmemory-policy allkeys-lru", Standalone, &[], "NN"),
        ("min-replicas-to-write 1", Sentinel, &[Partition], "NN"),
        ("replica-priority 0", Sentinel, &[Partition], "YY"),
        ("cluster-replica-no-failover yes", Cluster, &[Partition], "YY"),
    ];
    for (settings, topology, nemeses, expected) in rows {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, settings).unwrap();
        let mut scenario = Scenario::new(LockKind::Fair, topology, &[], 0, Knobs::DEFAULT).unwrap();
        scenario.production.redis_conf = Some(crate::import::redis_conf(file.path()).unwrap());
        assert_eq!(exclusion_and_fencing(scenario, nemeses), expected, "{settings}");
    }
}

#[test]
fn a_renewed_lease_without_a_deadline_promises_exclusion_only_under_short_faults() {
    let mut scenario = Scenario::new(LockKind::Fair, Standalone, &[], 0, Knobs::DEFAULT).unwrap();
    scenario.driver = Some(Driver::new("x", &[]));
    for (capabilities, expected) in
        [(&[Renew][..], "YY NY"), (&[Renew, Deadline], "YY YY"), (&[], "YY YY")]
    {
        let (fitted, _) = scenario.fitted_to(&Introduction::new(capabilities, &[]), false).unwrap();
        let found = [Reset, PauseClient].map(|it| exclusion_and_fencing(fitted.clone(), &[it]));
        assert_eq!(found.join(" "), expected);
    }
}

#[test]
fn promises_follow_the_matrix() {
    let columns =
        [(Standalone, 0), (Sentinel, 0), (Sentinel, 1), (Sentinel, 2), (Cluster, 0), (Cluster, 1)];
    let harmless = [
        PartitionClient,
        Reset,
        Latency,
        PauseClient,
        KillHolder,
        KillWaiter,
        ClockClient,
        DropReply,
        DelaySubscribe,
        Cancel,
        ScriptFlush,
    ];
    let rows: [(&[Nemesis], &str); 13] = [
        (&[], "YYY YYY YYY YYY YYY YYY YYY"),
        (&harmless, "YYY YYY YYY YYY YYY YYY YYY"),
        (&[Partition], "YYY NNN NNN YYY NNN YYY YYY"),
        (&[Failover], "--- NNN NNN YYY NNN YYY ---"),
        (&[PauseServer], "YYY NNN NNN YYY NNN YYY YYY"),
        (&[KillServerEmpty], "NNN NNN NNN NNN NNN NNN NNN"),
        (&[KillServerAof], "YYY NNN NNN YYY NNN YYY YYY"),
        (&[KillServerDelayed], "YNN NNN NNN YNN NNN YNN YNN"),
        (&[ClockServer], "NYN NYN NYN NYN NYN NYN NYN"),
        (&[Evict], "NYN NYN NYN NYN NYN NYN NYN"),
        (&[EvictAllkeys], "NNN NNN NNN NNN NNN NNN NNN"),
        (&[Partition, ClockServer], "NYN NNN NNN NYN NNN NYN NYN"),
        (&[KillServerAof, Reset], "NNN NNN NNN NNN NNN NNN NNN"),
    ];
    for (nemeses, expected) in rows {
        let cells = columns.into_iter().chain([(Independent, 0)]).map(|(topology, acks)| {
            promises(topology, nemeses, Knobs { replica_acks: acks, ..Knobs::DEFAULT })
        });
        assert_eq!(Vec::from_iter(cells).join(" "), expected, "{nemeses:?}");
        let safe = Knobs { expect_safe: true, ..Knobs::DEFAULT };
        assert_eq!(promises(Cluster, nemeses, safe), "YYY");
    }
}
