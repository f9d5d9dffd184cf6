use lockstorm_checkers::Property;
use lockstorm_protocol::driver::Capability::{Deadline, Renew, SurvivesFailover};
use lockstorm_protocol::driver::Introduction;

use super::promises::promise;
use crate::nemesis::Nemesis;
use crate::scenario::{Scenario, Strength};
use crate::setup::Topology::{self, Cluster, Independent, Sentinel, Standalone};
use crate::setup::{Acks, Driver, Knobs, Lock};
use crate::workload::Workload;

/// Y or N for exclusion, fencing and token order.
fn promises(topology: Topology, nemeses: &str, knobs: Knobs) -> String {
    let properties = [Property::Exclusion, Property::Fencing, Property::TokenOrder];
    letters(&properties, topology, nemeses, knobs)
}

fn letters(of: &[Property], topology: Topology, nemeses: &str, knobs: Knobs) -> String {
    let scenario = Scenario::new(Lock::MULTI, topology, nemeses, 0, knobs);
    scenario.map_or("---".to_owned(), |scenario| letters_for(&scenario, of))
}

fn letters_for(scenario: &Scenario, of: &[Property]) -> String {
    let must_hold = |property| promise(scenario, property).strength == Strength::MustHold;
    of.iter().map(|&property| if must_hold(property) { 'Y' } else { 'N' }).collect()
}

#[test]
fn the_other_properties_follow_exclusion_fencing_or_a_rule_of_their_own() {
    use Property::*;
    let others = [LostUpdates, LostUpdatesFenced, Reentrancy, Fairness, Liveness, Cleanup];
    let plain = Knobs::DEFAULT;
    let slow = Knobs { hold: plain.lease, ..plain };
    let rows: [(&str, Knobs, &str); 9] = [
        ("none", plain.clone(), "YYYYYY"),
        ("none", slow.clone(), "YYYYYY"),
        ("none", Knobs { fixed_lease: true, ..slow }, "NYYYYY"),
        ("pause-client", plain.clone(), "NYYYYY"),
        ("partition", plain.clone(), "NNNNYY"),
        ("partition", Knobs { expect_safe: true, ..plain }, "NYNNYY"),
        ("evict", plain.clone(), "NYNNYY"),
        ("clock-client", plain.clone(), "NYYYNN"),
        ("clock-server", Knobs { expect_safe: true, ..plain }, "NYNNNN"),
    ];
    for (nemeses, knobs, expected) in rows {
        assert_eq!(letters(&others, Cluster, nemeses, knobs), expected, "{nemeses:?}");
    }
}

fn exclusion_and_fencing(mut scenario: Scenario, nemesis: &str) -> String {
    scenario.nemeses = Vec::from_iter(Nemesis::named(nemesis));
    letters_for(&scenario, &[Property::Exclusion, Property::Fencing])
}

#[test]
fn promises_follow_imported_settings() {
    let rows: [(&str, Topology, &str, &str); 12] = [
        ("appendonly no", Standalone, "kill-server-aof", "NN"),
        ("appendonly yes", Standalone, "kill-server-aof", "NN"),
        ("appendonly yes\nappendfsync always", Standalone, "kill-server-aof", "YY"),
        ("maxmemory 1gb", Standalone, "evict-allkeys", "YY"),
        ("maxmemory-policy allkeys-lru", Standalone, "evict", "NN"),
        ("maxmemory 1gb\nmaxmemory-policy allkeys-lru", Standalone, "evict", "NN"),
        ("maxmemory 1gb\nmaxmemory-policy volatile-ttl", Standalone, "evict-allkeys", "NY"),
        ("maxmemory 1gb\nmaxmemory-policy allkeys-lru", Standalone, "none", "YY"),
        ("maxmemory 2mb\nmaxmemory-policy allkeys-lru", Standalone, "none", "NN"),
        ("min-replicas-to-write 1", Sentinel, "partition", "NN"),
        ("replica-priority 0", Sentinel, "partition", "YY"),
        ("cluster-replica-no-failover yes", Cluster, "partition", "YY"),
    ];
    for (settings, topology, nemeses, expected) in rows {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, settings).unwrap();
        let mut scenario = Scenario::new(Lock::FAIR, topology, "none", 0, Knobs::DEFAULT).unwrap();
        scenario.production.redis_conf =
            Some(crate::setup::import::redis_conf(file.path()).unwrap());
        assert_eq!(exclusion_and_fencing(scenario, nemeses), expected, "{settings}");
    }
}

#[test]
fn a_renewed_lease_without_a_deadline_promises_exclusion_only_under_short_faults() {
    let mut scenario = Scenario::new(Lock::FAIR, Standalone, "none", 0, Knobs::DEFAULT).unwrap();
    scenario.driver = Some(Driver::new("x", &[]));
    for (capabilities, expected) in
        [(&[Renew][..], "YY NY"), (&[Renew, Deadline], "YY YY"), (&[], "YY YY")]
    {
        let (fitted, _) =
            scenario.fitted_to(&[Introduction::new(capabilities, &[])], false).unwrap();
        let found = ["reset", "pause-client"].map(|it| exclusion_and_fencing(fitted.clone(), it));
        assert_eq!(found.join(" "), expected);
    }
}

#[test]
fn promises_follow_the_matrix() {
    let columns =
        [(Standalone, 0), (Sentinel, 0), (Sentinel, 1), (Sentinel, 2), (Cluster, 0), (Cluster, 1)];
    let harmless = "partition-client,reset,latency,pause-client,kill-holder,kill-waiter,\
        clock-client,drop-reply,delay-subscribe,cancel,script-flush,idle-drop";
    let rows: [(&str, &str); 17] = [
        ("none", "YYY YYY YYY YYY YYY YYY YYY"),
        (harmless, "YYY YYY YYY YYY YYY YYY YYY"),
        ("partition", "YYY NNN NNN YYY NNN YYY YYY"),
        ("failover", "--- NNN NNN YYY NNN YYY ---"),
        ("rolling-restart", "--- NNN NNN YYY NNN YYY ---"),
        ("sentinel-restart", "--- NNN NNN YYY --- --- ---"),
        ("reshard", "--- --- --- --- YYY YYY ---"),
        ("replica-down", "--- YYY YYY YYY YYY YYY ---"),
        ("pause-server", "YYY NNN NNN YYY NNN YYY YYY"),
        ("kill-server-empty", "NNN NNN NNN NNN NNN NNN NNN"),
        ("kill-server-aof", "YYY NNN NNN YYY NNN YYY YYY"),
        ("kill-server-delayed", "YNN NNN NNN YNN NNN YNN YNN"),
        ("clock-server", "NYN NYN NYN NYN NYN NYN NYN"),
        ("evict", "NYN NYN NYN NYN NYN NYN NYN"),
        ("evict-allkeys", "NNN NNN NNN NNN NNN NNN NNN"),
        ("partition,clock-server", "NYN NNN NNN NYN NNN NYN NYN"),
        ("kill-server-aof,reset", "NNN NNN NNN NNN NNN NNN NNN"),
    ];
    for (nemeses, expected) in rows {
        let cells = columns.into_iter().chain([(Independent, 0)]).map(|(topology, acks)| {
            promises(topology, nemeses, Knobs { replica_acks: Acks::Count(acks), ..Knobs::DEFAULT })
        });
        assert_eq!(Vec::from_iter(cells).join(" "), expected, "{nemeses:?}");
        let safe = Knobs { expect_safe: true, ..Knobs::DEFAULT };
        let topology = if expected.ends_with("--- --- ---") { Sentinel } else { Cluster };
        assert_eq!(promises(topology, nemeses, safe), "YYY");
    }
}

#[test]
fn an_objects_promise_follows_what_it_relies_on() {
    let rows = [
        ("set", "partition", "NY"),
        ("queue", "partition", "NN"),
        ("read-write", "partition", "NY"),
        ("queue", "clock-server", "YY"),
        ("delayed-queue", "clock-server", "NN"),
        ("set", "kill-server-delayed", "NN"),
        ("read-write", "kill-server-delayed", "NY"),
        ("semaphore", "evict-allkeys", "NN"),
        ("list", "pause-client,reset", "YY"),
    ];
    for (name, nemeses, expected) in rows {
        let own = crate::scenario::property_named(name).unwrap();
        let cells = [0, 2].map(|replica_acks| {
            let knobs = Knobs { replica_acks: Acks::Count(replica_acks), ..Knobs::DEFAULT };
            let scenario = Scenario::new(Lock::REENTRANT, Sentinel, nemeses, 0, knobs).unwrap();
            letters_for(&Scenario { workload: Workload::named(name).unwrap(), ..scenario }, &[own])
        });
        assert_eq!(cells.concat(), expected, "{name} under {nemeses}");
    }
}

#[test]
fn a_lock_promises_to_survive_a_failover_only_if_it_says_so_and_is_left_as_it_comes() {
    use Property::*;
    let rows = [
        ("partition,pause,failover,rolling-restart", Acks::Default, true, "YYYYNN"),
        ("partition", Acks::Default, false, "NNNNNN"),
        ("partition", Acks::NONE, true, "NNNNNN"),
        ("partition", Acks::Count(1), true, "NNNNNN"),
        ("replica-down", Acks::Default, true, "YYYYYY"),
        ("kill-server-empty", Acks::Default, true, "NNNNNN"),
        ("clock-server", Acks::Default, true, "NYNYNN"),
        ("failover,clock-server", Acks::Default, true, "NNNNNN"),
    ];
    for (nemeses, replica_acks, declares, expected) in rows {
        let knobs = Knobs { replica_acks, ..Knobs::DEFAULT };
        let scenario = Scenario::new(Lock::FAIR, Sentinel, nemeses, 0, knobs).unwrap();
        let declared = Introduction::new(declares.then_some(SurvivesFailover).as_slice(), &[]);
        let (fitted, _) = scenario.fitted_to(&[declared], false).unwrap();
        let properties = [Exclusion, Fencing, TokenOrder, LostUpdatesFenced, Reentrancy, Fairness];
        assert_eq!(letters_for(&fitted, &properties), expected, "{nemeses} with {replica_acks}");
    }
}
