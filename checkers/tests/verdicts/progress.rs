//! What errors, probes and releases say about a lock's liveness. Times are milliseconds.

use lockstorm_checkers::Property::{Cleanup, Liveness, Reentrancy};
use lockstorm_checkers::{Kind, Report};
use serde_json::{Value, json};

use crate::support::{causes, fault, grant, recorded, release, run};

fn liveness(events: &[&str]) -> String {
    causes(&run(&recorded(), &events.concat()), Liveness)
}

fn refused(from: u64, to: u64) -> String {
    format!("{from} 7 invoke acquire; {to} 7 fail acquire error=busy;")
}

/// Worker w1 gets an error at once, every 100 ms.
fn errors(f: &str, from: u64, to: u64) -> String {
    let error =
        |time| format!("{time} {0} invoke {f}; {time} {0} info {f} error=closed;", 8 * time);
    (from..=to).step_by(100).map(error).collect()
}

fn probe(from: u64, to: u64, granted: bool) -> String {
    let note = json!({"worker": "w1", "key": "fresh", "since": from, "granted": granted, "error": "closed"});
    format!("{to} nemesis note probe value={note};")
}

#[test]
fn calls_that_keep_failing_with_no_fault_break_liveness() {
    let others = &(grant(1550, 1, "") + &release(1560, 1));
    for f in ["acquire", "release"] {
        assert_eq!(liveness(&[&errors(f, 1000, 3100), others]), "lock 1");
        assert_eq!(liveness(&[&errors(f, 1000, 3000)]), "");
    }
    assert_eq!(liveness(&[&errors("acquire", 1000, 3100), &grant(2050, 0, "")]), "");
}

#[test]
fn after_a_heal_a_worker_has_a_lease_and_ten_seconds_however_its_calls_ended() {
    let reset = &fault("x", 500, 1000, json!({}));
    assert_eq!(liveness(&[reset, &errors("acquire", 600, 16_900)]), "");
    assert_eq!(liveness(&[reset, &errors("acquire", 600, 17_000)]), "lock 1");
}

#[test]
fn an_unknown_outcome_excuses_a_stuck_key_only_if_a_fault_explains_it() {
    let unknown = "8000 0 invoke acquire; 8100 0 info acquire error=timeout;";
    let waits = &refused(9000, 13_000);
    assert_eq!(liveness(&[unknown, waits]), "lock 1");
    assert_eq!(liveness(&[unknown, waits, &fault("x", 2000, 3000, json!({}))]), "");
    let starved =
        r#"8200 nemesis note overload value={"worker":"w1","since":7900,"duration":250};"#;
    assert_eq!(liveness(&[unknown, waits, starved]), "overload 1");
}

#[test]
fn a_probe_counts_after_a_heal_and_during_a_fault_that_the_lock_claims_to_survive() {
    let failed = &probe(2000, 18_000, false);
    assert_eq!(liveness(&[&probe(2000, 2005, true)]), "");
    assert_eq!(liveness(&[failed, &fault("x", 500, 1000, json!({}))]), "lock 1");
    assert_eq!(
        liveness(&[failed, &fault("x", 500, 19_000, json!({"survivable": true}))]),
        "lock 1"
    );
    assert_eq!(liveness(&[failed, &fault("x", 500, 19_000, json!({}))]), "");
    assert_eq!(liveness(&[failed, &fault("x", 500, 9000, json!({}))]), "");
    assert_eq!(
        liveness(&[
            failed,
            r#"15000 nemesis note stall value={"duration":12000}; 18000 nemesis note stall value={"duration":3000};"#
        ]),
        "overload 1"
    );
    let violation = &run(&recorded(), failed).properties[&Liveness].evidence[0];
    assert_eq!(violation.kind, Kind::NoProgress);
    assert!(violation.events[0].what.contains("w1") && violation.events[0].what.contains("closed"));
}

#[test]
fn a_busy_machine_excuses_neither_quick_errors_nor_a_probe_that_had_time() {
    let note = json!({"since": 0, "duration": 12_000});
    let busy = &format!("18000 nemesis note overload value={note};");
    assert_eq!(liveness(&[&errors("acquire", 16_000, 18_100), busy]), "lock 1");
    assert_eq!(liveness(&[&probe(2000, 18_000, false), busy]), "lock 1");
}

#[test]
fn a_call_that_hangs_breaks_liveness() {
    let note = json!({"worker": "w1", "process": 0, "f": "acquire", "key": "a", "since": 2000});
    assert_eq!(liveness(&[&format!("23000 nemesis note hung value={note};")]), "lock 1");
}

#[test]
fn overload_explains_a_wait_only_if_it_was_long_enough() {
    let starved = |millis: u64| {
        format!("4000 nemesis note overload value={};", json!({"since": 0, "duration": millis}))
    };
    assert_eq!(liveness(&[&refused(0, 5000), &starved(3000)]), "overload 1");
    assert_eq!(liveness(&[&refused(0, 5000), &starved(1000)]), "lock 1");
}

#[test]
fn a_release_after_a_fault_ends_the_faults_excuse() {
    let events = [
        &fault("x", 500, 2000, json!({})),
        &grant(600, 0, "valid_until=6600"),
        &refused(2200, 5000),
    ]
    .map(String::as_str)
    .concat();
    assert_eq!(liveness(&[&events, &release(2100, 0)]), "lock 1");
    assert_eq!(liveness(&[&events, &release(1900, 0)]), "");
    let in_flight = "700 1 invoke acquire; 900 1 fail acquire error=timeout;";
    assert_eq!(liveness(&[&events, &release(2100, 0), in_flight]), "");
    let mut header = recorded();
    header["capabilities"] = json!(["unconfirmed-release"]);
    assert_eq!(causes(&run(&header, &(events + &release(2100, 0))), Liveness), "");
    let calm = grant(600, 0, "valid_until=6600") + &release(2100, 0) + &refused(2200, 5000);
    assert_eq!(causes(&run(&header, &calm), Liveness), "lock 1");
}

#[test]
fn single_tries_that_collide_on_independent_servers_are_not_called_a_defect() {
    let mut header = recorded();
    (header["deployment"]["servers"], header["deployment"]["quorum"]) = (5.into(), 3.into());
    let tries = |processes: u64| {
        let attempt = |time, it| {
            format!(
                "{time} {it} invoke acquire wait=0; {} {it} fail acquire error=busy;",
                time + 90
            )
        };
        String::from_iter(
            (0..4000).step_by(100).flat_map(|time| (0..processes).map(move |it| attempt(time, it))),
        )
    };
    assert_eq!(causes(&run(&header, &tries(3)), Liveness), "");
    assert_eq!(causes(&run(&header, &tries(1)), Liveness), "lock 1");
    assert_eq!(causes(&run(&recorded(), &tries(3)), Liveness), "lock 1");
    header["model"].take();
    let finding = &run(&header, &(tries(3) + &grant(5000, 0, ""))).properties[&Liveness];
    assert!(finding.reason.as_ref().unwrap().contains("split votes"));
}

#[test]
fn a_release_within_the_lease_must_succeed_though_the_lock_is_not_reentrant() {
    let kind = |before: &str, completion: &str| {
        let events = format!(
            "{before} {} 3100 0 invoke release; {completion}",
            grant(3000, 0, "valid_until=9000")
        );
        Some(run(&recorded(), &events).properties.get(&Reentrancy)?.evidence[0].kind)
    };
    let (refusal, error) =
        ("3101 0 fail release error=not-owner", "3101 0 fail release error=closed");
    let (past, present) = (&fault("x", 500, 1000, json!({})), &fault("x", 500, 4000, json!({})));
    assert_eq!(kind("", refusal), Some(Kind::ReleaseRefused));
    assert_eq!(kind(past, refusal), Some(Kind::ReleaseRefused));
    assert_eq!(kind("", error), Some(Kind::ReleaseFailed));
    assert_eq!([kind(present, refusal), kind(past, error)], [None; 2]);
    assert_eq!(kind("", "9000 0 fail release error=not-owner"), None);
}

fn with_leftover(events: &str, details: Value) -> Report {
    let mut leftover = details;
    (leftover["key"], leftover["node"], leftover["what"]) = ("a".into(), "n1".into(), "it".into());
    run(
        &recorded(),
        &format!("{events} 60000 nemesis note residue value={}", json!({"left": [leftover]})),
    )
}

#[test]
fn a_leftover_is_a_leak_unless_it_will_expire_and_blocks_nobody() {
    for (details, expected) in [
        (json!({"ttl": 20_000_000_000_u64, "blocks": false}), None),
        (
            json!({"ttl": 20_000_000_000_u64, "blocks": true}),
            Some("found it on n1, with a TTL of 20.0s"),
        ),
        (json!({"ttl": 20_000_000_000_u64}), Some("found it on n1, with a TTL of 20.0s")),
        (json!({"ttl": -1, "blocks": false}), Some("found it on n1, with no TTL")),
    ] {
        let report = with_leftover("", details);
        let found = report.properties[&Cleanup].evidence.first();
        assert_eq!(found.map(|it| it.events[0].what.as_str()), expected);
    }
}

#[test]
fn a_stranded_key_is_blamed_on_what_stranded_it_and_not_on_the_latest_fault() {
    let faults = fault("first", 1000, 2000, json!({})) + &fault("second", 4000, 5000, json!({}));
    let later = refused(3000, 3500)
        + "4100 2 invoke acquire; 4200 2 info acquire;"
        + &refused(30_000, 33_000);
    let cancel =
        "20000 0 invoke acquire; 20010 0 note cancel; 20011 0 fail acquire error=cancelled;";
    for (events, fault, cited) in [
        (
            format!("1100 0 invoke acquire; 1900 0 info acquire; {later}"),
            Some("first"),
            "never learnt",
        ),
        (grant(1100, 0, "") + &release(1200, 0) + &later, Some("first"), ""),
        (
            grant(4100, 1, "") + &release(4200, 1) + cancel + &refused(30_000, 33_000),
            None,
            "had its acquire cancelled",
        ),
    ] {
        let report = with_leftover(&(faults.clone() + &events), json!({}));
        for property in [Liveness, Cleanup] {
            let violation = &report.properties[&property].evidence[0];
            assert_eq!(violation.fault.as_ref().map(|it| it.name.as_str()), fault, "{events}");
            assert!(violation.events[0].what.starts_with(cited), "{events}");
            assert_eq!(violation.follows_a_cancel(), cited.ends_with("cancelled"), "{events}");
        }
    }
}

#[test]
fn a_servers_clock_can_stretch_a_lease_but_a_clients_cannot() {
    for (effect, expected) in [("moves_server_clock", "clock 1"), ("moves_client_clock", "lock 1")]
    {
        let events = fault("x", 1000, 2000, json!({"effects": {effect: true}}))
            + &grant(1100, 0, "valid_until=7000")
            + &refused(30_000, 33_000);
        let report = with_leftover(&events, json!({}));
        assert_eq!([causes(&report, Liveness), causes(&report, Cleanup)], [expected; 2]);
    }
}

#[test]
fn errors_are_counted_without_refusals_and_cancels() {
    let events = errors("acquire", 100, 300)
        + &refused(400, 500)
        + "600 1 invoke acquire; 601 1 fail acquire error=other;
           700 1 invoke acquire; 701 1 note cancel; 702 1 fail acquire error=cancelled";
    let errors = run(&recorded(), &events).errors;
    assert_eq!(
        (errors.count, errors.commonest.as_deref(), errors.commonest_count),
        (4, Some("closed"), 3)
    );
}
