//! `lockstorm check` on stored files.

use std::fs;

use serde_json::json;

use crate::support::{Scratch, verdicts};

/// Version 1 of a run folder, cut down to a few events.
const SCENARIO: &str = include_str!("../stored/v1/scenario.json");
const HISTORY: &str = include_str!("../stored/v1/history.jsonl");

fn folder(scenario: &str, history: &str) -> Scratch {
    let scratch = Scratch::new();
    fs::write(scratch.path().join("scenario.json"), scenario).unwrap();
    fs::write(scratch.path().join("history.jsonl"), history).unwrap();
    scratch
}

fn bare(events: &[(u64, u64, &str, &str)], key: &str) -> Scratch {
    let lines = events.iter().map(|(time, process, kind, f)| {
        format!("{}\n", json!({"time": time, "process": process, "type": kind, "f": f, "key": key}))
    });
    let scratch = Scratch::new();
    let header = "{\"format\":\"lockstorm-history\",\"version\":1}\n".to_owned();
    fs::write(scratch.path().join("h"), header + &lines.collect::<String>()).unwrap();
    scratch
}

#[test]
fn a_version_1_run_folder_is_judged_and_explained() {
    let scratch = folder(SCENARIO, HISTORY);
    let summary = &scratch.run("check . --json").expect_code(0).summaries()[0];
    assert_eq!(
        (verdicts(summary), &summary["grants"]),
        (["invalid", "invalid", "valid"], &json!(12))
    );
    let text = scratch.run("check .").stdout;
    let expected = [
        "key \"d\" had two valid holders for 5.0 ms (1 violation)",
        "1. 2.010 s  client 3 (w4) on n3 held key \"d\" until 7.020 s, with token 11",
        // Its grant shows that it was a primary before that was noted, at 4.520 s.
        "2. 4.500 s  n6 was promoted by 4.500 s",
        "3. 4.500 s  client 10 (w3) on n6 held key \"d\" until 4.505 s, with token 11",
        // Its flags would plan other steps than those that it stores.
        "Rerun: lockstorm replay .\n",
    ];
    for phrase in expected {
        assert!(text.contains(phrase), "no {phrase:?} in:\n{text}");
    }
}

#[test]
fn the_scenario_decides_whether_a_violation_breaks_a_promise() {
    folder(&SCENARIO.replace("\"expect_safe\": false", "\"expect_safe\": true"), HISTORY)
        .run("check .")
        .expect_code(1);
    folder(&SCENARIO.replace("\"replica_acks\": 0", "\"replica_acks\": 1"), HISTORY)
        .run("check .")
        .expect_code(1);
}

#[test]
fn a_failover_that_no_fault_called_for_is_inconclusive_not_broken() {
    let calm = SCENARIO.replace("\"partition\"\n", "\n");
    let text = folder(&calm, HISTORY).run("check .").expect_code(3).prose();
    assert!(text.contains("n6 changed role") && text.contains("unknown"), "{text}");
}

#[test]
fn a_fault_that_did_not_land_is_inconclusive() {
    folder(SCENARIO, &HISTORY.replace("\"landed\"", "\"not-landed\""))
        .run("check .")
        .expect_code(3);
}

#[test]
fn a_damaged_or_newer_scenario_is_exit_2() {
    let cases = [
        ("\"version\": 1", "\"version\": 2", "upgrade Lockstorm"),
        ("\"workers\": 4", "\"workers\": 0", "--workers is 0"),
        ("\"lock\"", "lock", "line"),
    ];
    for (old, new, cause) in cases {
        let stderr =
            folder(&SCENARIO.replace(old, new), HISTORY).run("check .").expect_code(2).stderr;
        assert!(stderr.contains("scenario.json") && stderr.contains(cause), "{stderr}");
    }
}

#[test]
fn a_bare_history_exits_by_its_verdict() {
    let held = [(1, 0, "invoke", "acquire"), (2, 0, "ok", "acquire")];
    let rival = [(3, 1, "invoke", "acquire"), (4, 1, "ok", "acquire")];
    let summary = &bare(&held, "a").run("check h --json").expect_code(0).summaries()[0];
    assert_eq!(summary["properties"], json!({"exclusion": {"verdict": "valid", "violations": 0}}));
    bare(&[held, rival].concat(), "a").run("check h").expect_code(1);
    bare(&[], "a").run("check h").expect_code(3);
    assert!(
        bare(&[rival, held].concat(), "a")
            .run("check h")
            .expect_code(2)
            .stderr
            .contains("h: line 4")
    );
}

#[test]
fn a_jepsen_history_is_checked_against_its_model() {
    let scratch = Scratch::new();
    let log = "0\t:invoke\t:cas\t[0 1]\n0\t:ok\t:cas\t[0 1]\n";
    fs::write(scratch.path().join("h"), log).unwrap();
    let run = scratch.run("check h --model CAS-register --initial 0 --json").expect_code(0);
    assert_eq!(run.summaries()[0]["properties"]["linearizable"]["verdict"], "valid");
    let text = scratch.run("check h --model cas-register").expect_code(1).stdout;
    assert!(text.contains("completed cas [0,1], which no order allows (line 2)"), "{text}");
    let refusals = [
        ("h", "--model"),
        ("h --model mutex", "line 1"),
        ("h --model queue", "cas-register"),
        ("h --model set --initial 0", "no initial value"),
        (". --model kv", "is a folder"),
    ];
    for (arguments, cause) in refusals {
        let stderr = scratch.run(&format!("check {arguments}")).expect_code(2).stderr;
        assert!(stderr.contains(cause), "{stderr}");
    }
}

#[test]
fn an_export_shows_the_same_overlap_to_a_mutex_model() {
    let scratch = folder(SCENARIO, HISTORY);
    scratch.run("export .").expect_code(0);
    scratch.run("check export/key-d.edn --model mutex").expect_code(1);
    let table = fs::read_to_string(scratch.path().join("export/history.csv")).unwrap();
    assert_eq!(table.lines().count(), HISTORY.lines().count());
}

#[test]
fn an_exported_key_is_neither_a_path_nor_a_formula() {
    let scratch = bare(&[(1, 0, "invoke", "acquire"), (2, 0, "ok", "acquire")], "=1+1,/../x");
    scratch.run("export h --out out").expect_code(0);
    scratch.run("check out/key.1.edn --model mutex").expect_code(0);
    let table = fs::read_to_string(scratch.path().join("out/history.csv")).unwrap();
    assert!(table.contains("2,1,0,invoke,acquire,\"'=1+1,/../x\","), "{table}");
}

#[test]
fn a_key_cannot_steer_the_terminal() {
    let events = [
        (1, 0, "invoke", "acquire"),
        (2, 0, "ok", "acquire"),
        (3, 1, "invoke", "acquire"),
        (4, 1, "ok", "acquire"),
    ];
    assert!(!bare(&events, "\x1b[2J").run("check h").expect_code(1).stdout.contains('\x1b'));
}
