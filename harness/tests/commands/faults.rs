//! Every fault against real Redis: one quick case of what `scripts/matrix` measures.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::support::{ALL_VALID, Finished, Scratch, matching, time, verdicts};

/// The faults with an `f` note, each with whether it was aimed.
fn forms(history: &[Value], f: &str) -> BTreeSet<(String, bool)> {
    let form = |note: &Value| {
        (note["value"]["fault"].as_str().unwrap().to_owned(), note["value"]["shape"] == "aimed")
    };
    matching(history, "note", f).map(form).collect()
}

fn assert_harmless_in_both_forms(faults: &str, flags: &str) {
    let scratch = Scratch::new();
    let flags = format!(
        "--nemesis {faults} {flags} --lease 2 --nemesis-interval 2 --rate 200 --seed 1 --json"
    );
    let summary = &scratch.run(&flags).expect_code(0).summaries()[0];
    assert_eq!(verdicts(summary), ALL_VALID);
    let expected =
        faults.split(',').flat_map(|fault| [true, false].map(|aimed| (fault.to_owned(), aimed)));
    assert_eq!(forms(&scratch.history(summary), "landed"), expected.collect());
}

#[test]
fn faults_on_commands_land_and_break_nothing() {
    let faults = "reset,drop-reply,delay-subscribe,cancel,script-flush,latency";
    assert_harmless_in_both_forms(faults, "--lock reentrant --topology standalone --time-limit 37");
}

#[test]
fn faults_on_processes_land_and_break_nothing() {
    let faults = "partition-client,pause-client,pause-server,kill-holder,kill-waiter,clock-client";
    assert_harmless_in_both_forms(faults, "--lock redlock --time-limit 38");
}

#[test]
fn a_replica_that_is_down_breaks_nothing() {
    assert_harmless_in_both_forms(
        "replica-down",
        "--lock reentrant --topology cluster --time-limit 8",
    );
}

#[test]
fn left_as_it_comes_the_library_outlasts_a_partition_and_grants_on_the_new_primary() {
    let scratch = Scratch::new();
    let flags = "--nemesis partition --lock reentrant --topology cluster --replica-acks default \
                 --lease 4 --time-limit 2 --rate 200 --seed 1 --json";
    let summary = &scratch.run(flags).expect_code(0).summaries()[0];
    assert_eq!(verdicts(summary), ALL_VALID);
    assert_eq!(summary["properties"]["exclusion"]["promise"], "must-hold");

    let stored = scratch.read(&format!("{}/scenario.json", summary["dir"].as_str().unwrap()));
    assert_eq!(serde_json::from_str::<Value>(&stored).unwrap()["replica_acks"], "default");
    let history = scratch.history(summary);
    let promotion = matching(&history, "note", "role").find(|it| it["value"]["was"] == "replica");
    let heal = time(matching(&history, "note", "stop-partition").next().unwrap());
    let successor = json!([promotion.unwrap()["value"]["node"]]);
    let mut grants = matching(&history, "ok", "acquire");
    assert!(grants.any(|grant| grant["servers"] == successor && time(grant) < heal));
}

#[test]
fn the_library_follows_sentinels_whose_epoch_has_gone_back() {
    let scratch = Scratch::new();
    let flags = "--nemesis sentinel-restart --lock reentrant --topology sentinel --lease 2 \
                 --time-limit 2 --rate 200 --seed 1 --json";
    let history = scratch.history(&scratch.run(flags).expect_code(0).summaries()[0]);
    let proof = matching(&history, "note", "landed").next().unwrap()["value"]["proof"].to_string();
    assert!(proof.contains("from 10 to 0") && proof.contains("replaced n1"), "{proof}");
}

#[test]
fn a_slot_that_migrates_breaks_nothing() {
    assert_harmless_in_both_forms("reshard", "--lock fair --topology cluster --time-limit 8");
}

#[test]
fn forgotten_connections_break_nothing() {
    let flags = "--lock reentrant --topology standalone --time-limit 8";
    assert_harmless_in_both_forms("idle-drop", flags);
}

#[test]
fn a_rolling_restart_reaches_every_node_of_a_shard_and_loses_nothing_that_all_acknowledged() {
    let scratch = Scratch::new();
    let flags = "--nemesis rolling-restart --lock reentrant --topology sentinel --replica-acks all \
                 --time-limit 1 --rate 200 --seed 1 --json";
    let summary = &scratch.run(flags).expect_code(0).summaries()[0];
    assert_eq!(verdicts(summary), ALL_VALID);
    let history = scratch.history(summary);
    let proof = matching(&history, "note", "landed").next().unwrap()["value"]["proof"].to_string();
    for step in ["n2 has a new run id; n3 has a new run id; ", "replaced n1; n1 has a new run id"] {
        assert!(proof.contains(step), "{proof}");
    }
}

#[test]
fn no_fault_on_replicas_that_is_withheld_counts_as_landed() {
    let scratch = Scratch::new();
    let flags = "--nemesis replica-down,rolling-restart,reshard --placebo --lock reentrant --topology cluster \
                 --nemesis-interval 1 --time-limit 1 --rate 100 --seed 1 --json";
    let history = scratch.history(&scratch.run(flags).expect_code(3).summaries()[0]);
    assert_eq!((forms(&history, "landed").len(), forms(&history, "not-landed").len()), (0, 3));
}

// In both, a long lease leaves the contender time on a slow machine.
#[test]
fn each_way_for_one_server_to_forget_is_shown_and_breaks_only_what_it_may() {
    assert_limits(&[
        ("kill-server-empty --topology standalone --lease 30", ["invalid", "invalid"]),
        ("kill-server-aof --topology standalone --lease 2", ["valid", "valid"]),
        ("kill-server-delayed --topology standalone --lease 2", ["valid", "invalid"]),
        ("evict --topology standalone --lease 30", ["invalid", "valid"]),
        ("evict-allkeys --topology standalone --lease 30", ["invalid", "invalid"]),
        ("clock-server --topology standalone --lease 6", ["invalid", "valid"]),
    ]);
}

#[test]
fn each_way_to_fail_over_is_shown_and_breaks_only_what_it_may() {
    assert_limits(&[
        ("failover --topology cluster --lease 30", ["invalid", "invalid"]),
        ("failover --topology sentinel --replica-acks all --lease 2", ["valid", "valid"]),
        ("pause-server --topology sentinel --lease 30", ["invalid", "invalid"]),
    ]);
}

#[test]
fn one_busy_answer_from_a_new_primary_does_not_end_the_fault() {
    let scratch = Scratch::new();
    let flags = "--nemesis pause-server --lock reentrant --topology sentinel --lease 10 --keys 1 \
                 --nemesis-interval 1 --time-limit 1 --seed 1 --json";
    let output =
        scratch.quirky_with_clients(2, "busy-once-after-failover", flags).output().unwrap();
    let history = scratch.history(&Finished::from(output).expect_code(0).summaries()[0]);
    let first = |f| time(matching(&history, "note", f).next().unwrap());
    let refusal = matching(&history, "fail", "acquire")
        .find(|it| it["error"] == "busy" && time(it) > first("start-pause-server"));
    let rest = time(refusal.unwrap())..first("stop-pause-server");
    assert!(matching(&history, "ok", "acquire").any(|grant| rest.contains(&time(grant))));
}

fn assert_limits(cases: &[(&str, [&str; 2])]) {
    for &(case, expected) in cases {
        let flags = format!("--nemesis {case} --lock reentrant --time-limit 4 --seed 1 --json");
        let summary = &Scratch::new().run(&flags).expect_code(0).summaries()[0];
        assert_eq!(verdicts(summary)[..2], expected, "{case}");
        let promised = ["exclusion", "fencing"]
            .map(|name| summary["properties"][name]["promise"] == "must-hold");
        assert_eq!(promised, expected.map(|verdict| verdict == "valid"), "{case}");
    }
}

#[test]
fn a_paused_holder_writes_after_its_successor_has_read_yet_exclusion_holds() {
    let scratch = Scratch::new();
    let flags = "--nemesis pause-client --lock reentrant --topology standalone --keys 1 --lease 2 --time-limit 4 --seed 1 --json";
    let summary = &scratch.run(flags).expect_code(0).summaries()[0];
    assert_eq!(verdicts(summary), ALL_VALID);
    let history = scratch.history(summary);
    let paused = time(matching(&history, "note", "start-pause-client").next().unwrap());
    let holder =
        matching(&history, "note", "read").take_while(|read| time(read) < paused).last().unwrap();
    let successor = matching(&history, "note", "read").find(|read| time(read) > paused).unwrap();
    let late = matching(&history, "note", "write")
        .find(|write| write["token"] == holder["token"])
        .unwrap();
    assert!(time(late) > time(successor) && late["token"].as_u64() < successor["token"].as_u64());
    let [plain, fenced] =
        ["lost-updates", "lost-updates-fenced"].map(|it| &summary["properties"][it]);
    assert!(plain["lost"].as_u64() > Some(0) && plain["evidence"][0]["kind"] == "overran");
    assert!(fenced["verdict"] == "valid" && fenced["refused"].as_u64() > Some(0));
}

#[test]
fn a_killed_holder_is_noted_as_lost_first_and_never_writes() {
    let scratch = Scratch::new();
    let flags = "--nemesis kill-holder --lock fair --topology standalone --keys 1 --lease 2 --time-limit 4 --seed 1 --json";
    let history = scratch.history(&scratch.run(flags).expect_code(0).summaries()[0]);
    let exit = time(matching(&history, "note", "worker-exit").next().unwrap());
    let lost = matching(&history, "note", "lost").next().unwrap();
    assert!(time(lost) < exit);
    assert!(!history.iter().any(|event| event["process"] == lost["process"] && time(event) > exit));
}

#[test]
fn no_fault_that_is_withheld_counts_as_landed() {
    let scratch = Scratch::new();
    let flags = "--nemesis all --placebo --lock reentrant --topology standalone --lease 500ms \
                 --nemesis-interval 1 --time-limit 58 --rate 200 --seed 1 --json";
    let run = scratch.run(flags).expect_code(3);
    assert!(run.stderr.contains("Skipping failover"), "{}", run.stderr);
    let summary = &run.summaries()[0];
    assert_eq!(verdicts(summary), ["unknown"; 3]);
    let history = scratch.history(summary);
    assert_eq!(forms(&history, "landed"), BTreeSet::new());
    assert_eq!(
        forms(&history, "not-landed").len(),
        2 * summary["nemeses"].as_array().unwrap().len()
    );
}

#[test]
fn under_a_rate_a_stall_shows_in_the_latency_of_all_that_fell_due_meanwhile() {
    let scratch = Scratch::new();
    let flags = "--workload set --nemesis pause-server --nemesis-interval 2 --time-limit 3 --rate 200 --hold 0";
    let summary = scratch
        .run(&format!("{flags} --concurrency 2 --json"))
        .expect_code(0)
        .summaries()
        .remove(0);
    let history = scratch.history(&summary);
    // Two clients can have been kept waiting by only a few operations that they had invoked.
    let overdue = matching(&history, "invoke", "add")
        .filter(|add| time(add) - add["due"].as_u64().unwrap() > 500_000_000);
    assert!(overdue.count() > 50);
    assert!(summary["latency"]["write"]["p99_us"].as_u64().unwrap() > 1_000_000, "{summary}");
}
