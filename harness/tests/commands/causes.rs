//! A fault excuses only the violations that it explains, and the run says which those are.

use serde_json::Value;

use crate::support::{Finished, Scratch, causes, matching};

const FAILOVER: &str =
    "--nemesis partition --lock reentrant --topology sentinel --time-limit 8 --keys 2 --seed 1";

#[test]
fn a_correct_lock_has_two_holders_only_because_of_the_failover_and_the_run_leads_with_that() {
    let scratch = Scratch::new();
    let run = Finished::from(scratch.quirky("none", FAILOVER).output().unwrap()).expect_code(0);
    let lead = "Two clients held the lock at once. Cause: a Redis failover, not a bug in the lock.";
    assert!(run.prose().starts_with(lead), "{}", run.stdout);
    assert!(run.stdout.contains("allowed") && !run.stdout.contains("kept"), "{}", run.stdout);
    assert!(!run.stdout.contains("--replica-acks"), "this lock has no such option: {}", run.stdout);
    let is_for_copying =
        |line: &str| ["Files:", "Report:", "Rerun:"].iter().any(|it| line.contains(it));
    for line in run.stdout.lines().filter(|line| !is_for_copying(line)) {
        assert!(line.chars().count() <= 80, "{line}");
    }

    let summary = &scratch.run("check results --json").expect_code(0).summaries()[0];
    assert_eq!(causes(summary, "exclusion"), ["failover"]);
    let report = scratch.run("report results --out compared").expect_code(0);
    assert!(report.prose().contains("Two clients held the lock at once."), "{}", report.stdout);
    let junit = scratch.read("compared/junit.xml");
    assert!(
        junit.contains("Two clients held the lock at once. Cause: a Redis failover."),
        "{junit}"
    );
    assert!(!scratch.read("compared/index.html").contains(r#"class="kept""#));
}

#[test]
fn a_failover_does_not_excuse_a_lock_that_is_wrong_before_it_or_only_after_it() {
    for quirk in ["no-nx", "no-nx-after-failover"] {
        let scratch = Scratch::new();
        let summary = scratch.quirky_summary(quirk, FAILOVER, 1);
        let exclusion = &summary["properties"]["exclusion"];
        assert_eq!(exclusion["promise"], "may-break");
        assert_eq!(exclusion["evidence"][0]["cause"], "lock", "{quirk}");
        let text = scratch.run("check results").expect_code(1).prose();
        assert!(
            text.contains("Cause: a bug in the lock.") && !text.contains("Inconclusive"),
            "{text}"
        );
        scratch.run("report results --out compared").expect_code(1);
    }
}

#[test]
fn a_fault_says_what_it_can_do_and_to_whom() {
    let scratch = Scratch::new();
    let flags = "--nemesis kill-server-empty,reset --lock redlock --time-limit 2 --lease 2s --rate 100 --json";
    let summary = &scratch.run(flags).expect_code(0).summaries()[0];
    let history = scratch.history(summary);
    let start = |fault: &str| {
        let is_start = |event: &&Value| {
            event["value"]["fault"] == fault && event["value"]["effects"].is_object()
        };
        history.iter().find(is_start).unwrap()["value"].clone()
    };
    let (kill, reset) = (start("kill-server-empty"), start("reset"));
    assert_eq!(kill["effects"]["loses_leases"], "restart");
    assert_eq!((kill["nodes"].as_array().unwrap().len(), &kill["workers"]), (1, &Value::Null));
    assert_eq!(reset["workers"].as_array().unwrap().len(), 1);
    assert!(matching(&history, "note", "probe").all(|note| note["value"]["granted"] == true));
}
