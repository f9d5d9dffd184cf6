//! Whole runs against real Redis: one quick case of each check that `scripts/sweep` repeats.

use std::collections::{HashMap, HashSet};
use std::fs;

use serde_json::Value;

use crate::support::{ALL_VALID, Scratch, matching, time, verdicts};

/// The greatest depth that a process reached, and the longest time from a grant to its release.
fn deepest_and_longest(history: &[Value]) -> (usize, u64) {
    let mut entries: HashMap<String, Vec<u64>> = HashMap::new();
    let (mut deepest, mut longest) = (0, 0);
    for event in history {
        let stack = entries.entry(event["process"].to_string()).or_default();
        match (event["type"].as_str(), event["f"].as_str()) {
            (Some("ok"), Some("acquire")) => stack.push(time(event)),
            (Some("invoke"), Some("release")) => {
                longest = longest.max(time(event) - stack.pop().unwrap())
            }
            _ => {}
        }
        deepest = deepest.max(stack.len());
    }
    (deepest, longest)
}

#[test]
fn a_cluster_failover_gives_two_holders_and_check_finds_the_same() {
    let scratch = Scratch::new();
    // The lease outlasts even an election that has to be repeated.
    let run = scratch
        .run("--nemesis partition --lock reentrant --time-limit 5 --lease 30 --seed 1 --json")
        .expect_code(0);
    let summary = &run.summaries()[0];
    assert_eq!((&summary["outcome"], &summary["verdict"]), (&"kept".into(), &"invalid".into()));
    assert_eq!(verdicts(summary)[..2], ["invalid"; 2]);
    assert_eq!(summary["properties"]["exclusion"]["promise"], "may-break");
    assert!(summary["profile"].as_str().unwrap().contains("opt-level"));

    let history = scratch.history(summary);
    let proof = &matching(&history, "note", "landed").next().unwrap()["value"]["proof"];
    assert!(proof.as_str().unwrap().contains("replaced"), "{proof}");
    let dir = summary["dir"].as_str().unwrap();
    for name in ["acquire-ok", "acquire-ok-calm", "acquire-ok-fault", "release-ok-recovery"] {
        assert!(scratch.path().join(format!("{dir}/histograms/{name}.hgrm")).exists(), "{name}");
    }
    let stored = fs::read_to_string(scratch.path().join(dir).join("summary.json")).unwrap();
    assert_eq!(&serde_json::from_str::<Value>(&stored).unwrap(), summary);
    assert_eq!(&scratch.run(&format!("check {dir} --json")).expect_code(0).summaries()[0], summary);
    let bare = scratch.run(&format!("check {dir}/history.jsonl --json")).expect_code(1);
    assert_eq!(verdicts(&bare.summaries()[0]), verdicts(summary));
}

#[test]
fn expecting_safety_of_sentinel_exits_1_and_explains_why() {
    let flags = "--nemesis partition --lock fair --topology sentinel --seed 2 --time-limit 5s --lease 30s --expect safe";
    let text = Scratch::new().run(flags).expect_code(1).stdout;
    let expected = [
        "Two clients held the lock at once. Cause: a Redis failover",
        "broken",
        "two valid holders",
        "on n1 held key",
        "was promoted",
        "Fix: use the lock's own protection against failovers",
        flags,
    ];
    for phrase in expected {
        assert!(text.contains(phrase), "no {phrase:?} in:\n{text}");
    }
    assert!(!text.contains('\x1b'), "colour in a pipe");
}

#[test]
fn with_every_acknowledgement_a_failover_is_safe_and_costs_availability() {
    let flags = "--nemesis partition --lock reentrant --topology sentinel --time-limit 5 --replica-acks all --seed 3 --json";
    let summary = &Scratch::new().run(flags).expect_code(0).summaries()[0];
    assert_eq!(verdicts(summary), ALL_VALID);
    assert_eq!(summary["properties"]["exclusion"]["promise"], "must-hold");
    assert!(summary["unavailable_s"].as_f64().unwrap() > 1.0);
}

#[test]
fn quorum_locks_hold_under_every_shape_of_partition() {
    let scratch = Scratch::new();
    let run = scratch.run("--nemesis partition --topology independent --time-limit 15 --nemesis-interval 1 --seed 4 --json");
    let summaries = run.expect_code(0).summaries();
    assert_eq!(
        summaries.iter().map(|summary| &summary["lock"]).collect::<Vec<_>>(),
        ["multi", "redlock"]
    );
    for summary in &summaries {
        assert_eq!(verdicts(summary), ALL_VALID);
        let history = scratch.history(summary);
        let shapes: HashSet<_> =
            matching(&history, "note", "landed").map(|note| &note["value"]["shape"]).collect();
        assert_eq!(shapes.len(), 6, "{shapes:?}");
    }
}

#[test]
fn without_faults_all_four_locks_hold_under_the_whole_workload() {
    let scratch = Scratch::new();
    let summaries = scratch
        .run("--nemesis none --time-limit 6 --lease 2 --seed 5 --json")
        .expect_code(0)
        .summaries();
    assert_eq!(summaries.len(), 4);
    for summary in &summaries {
        assert_eq!(verdicts(summary), ALL_VALID);
        let history = scratch.history(summary);
        let (deepest, longest) = deepest_and_longest(&history);
        assert!(
            deepest == 3 && longest > 2_000_000_000,
            "depth {deepest}, longest hold {longest} ns"
        );
        assert!(matching(&history, "note", "renew").count() > 0);
        assert!(matching(&history, "note", "write").count() >= 10);
        assert!(
            matching(&history, "note", "read")
                .all(|note| note["token"].is_u64() || note["tokens"].is_array())
        );
        let invocations: Vec<_> = matching(&history, "invoke", "acquire").collect();
        assert!(
            invocations.iter().map(|event| &event["process"]).collect::<HashSet<_>>().len() >= 32
        );
        if summary["lock"] == "multi" {
            let orders: HashSet<_> =
                invocations.iter().map(|event| (&event["keys"][0], &event["keys"][1])).collect();
            assert!(orders.iter().any(|&(first, second)| orders.contains(&(second, first))));
        }
    }
}

#[test]
fn the_workload_flags_take_effect() {
    let scratch = Scratch::new();
    let flags = "--nemesis NONE --lock Fair --topology standalone --time-limit 5 --keys 1 --concurrency 6 --workers 2 \
                 --fixed-lease --lease 300ms --hold 160ms --wait 700ms --rate 8 --seed 6 --json";
    let history = scratch.history(&scratch.run(flags).expect_code(0).summaries()[0]);
    assert_eq!(matching(&history, "note", "renew").count(), 0);
    assert!(deepest_and_longest(&history).1 >= 160_000_000);
    let outermost: Vec<_> =
        matching(&history, "invoke", "acquire").filter(|event| event["wait"] != 0).collect();
    assert!(outermost.iter().all(|event| event["wait"] == 700_000_000 && event["key"] == "a"));
    assert!(
        matching(&history, "ok", "acquire")
            .all(|event| event["valid_until"].as_u64().unwrap() < time(event) + 300_000_000)
    );
}

#[test]
fn the_rate_bounds_the_acquires_and_seeds_follow_one_another() {
    let flags = "--nemesis none --lock reentrant --topology standalone --time-limit 2 --rate 1 --seed 7 --test-count 2 --json";
    // So few grants prove nothing.
    let summaries = Scratch::new().run(flags).expect_code(3).summaries();
    assert_eq!(summaries.iter().map(|summary| &summary["seed"]).collect::<Vec<_>>(), [7, 8]);
    for summary in &summaries {
        assert_eq!(verdicts(summary), ["unknown"; 3]);
        assert!((1..10).contains(&summary["grants"].as_u64().unwrap()));
    }
}

#[test]
fn one_acknowledgement_of_two_still_gives_two_holders() {
    let flags = "--nemesis partition --lock reentrant --topology sentinel --replica-acks 1 \
                 --expect safe --time-limit 5 --lease 30 --seed 2 --json";
    assert_eq!(verdicts(&Scratch::new().run(flags).expect_code(1).summaries()[0])[0], "invalid");
}

#[test]
fn holds_and_waits_of_hours_stretch_no_run_and_their_drain_proves_nothing() {
    for keys in ["--lock multi --keys 3", "--lock fair --keys 20"] {
        let flags = format!(
            "--nemesis partition --topology standalone --hold 5h --wait 5h --concurrency 2 \
             --time-limit 1 --seed 1 --json {keys}"
        );
        let scratch = Scratch::new();
        let history = scratch.history(&scratch.run(&flags).summaries()[0]);
        let count = |f| matching(&history, "note", f).count();
        assert_eq!((count("start-partition"), count("end")), (1, 1));
    }
    let flags = "--nemesis none --lock fair --topology standalone --hold 5h --wait 5h --keys 1 --time-limit 1";
    Scratch::new().run(flags).expect_code(3);
}
