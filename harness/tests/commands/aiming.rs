//! An aimed fault lands on locks that behave unlike ours, and a run survives what is done to it.

use std::time::Duration;

use rustix::process::Signal;

use crate::support::{Finished, Scratch, causes, matching, signal};

#[test]
fn a_lock_that_waits_for_one_replica_refuses_the_first_aim_and_loses_to_the_second() {
    let scratch = Scratch::new();
    let flags = "--nemesis partition --lock reentrant --topology sentinel --time-limit 6 --seed 1";
    let summary = scratch.quirky_summary("waits-for-one", flags, 0);
    let history = scratch.history(&summary);
    let proofs = Vec::from_iter(matching(&history, "note", "landed").map(|it| it.to_string()));
    assert!(
        proofs[0].contains("would not grant") && !proofs[1].contains("would not grant"),
        "{proofs:?}"
    );
    assert_eq!(causes(&summary, "exclusion"), ["failover"]);
    assert!(scratch.run("check results").prose().contains("the lock sends WAIT already"));
}

#[test]
fn a_fault_lands_on_a_lock_whose_key_is_permanent() {
    let flags = "--nemesis reset --lock reentrant --topology standalone --lease 2s --time-limit 2";
    Scratch::new().quirky_summary("permanent", flags, 0);
}

#[test]
fn a_multi_lock_is_held_past_a_renewal_although_a_fault_is_aimed_at_its_keys() {
    let scratch = Scratch::new();
    let flags = "--nemesis reset --lock multi --topology standalone --keys 2 --lease 3s --time-limit 5 --json";
    let summary = &scratch.run(flags).expect_code(0).summaries()[0];
    let history = scratch.history(summary);
    let before_the_fault =
        history.split(|event| event["value"]["fault"] == "reset").next().unwrap();
    assert!(matching(before_the_fault, "note", "renew").count() > 0);
}

#[tokio::test]
async fn a_run_that_is_interrupted_during_a_pause_leaves_a_history_that_opens() {
    let scratch = Scratch::new();
    let harness = scratch
        .start("--nemesis pause-server --lock reentrant --topology standalone --time-limit 60")
        .await;
    let history = scratch.run_folders()[0].join("history.jsonl");
    lockstorm_testbed::eventually("the server is frozen", || {
        std::fs::read_to_string(&history).unwrap().contains("froze")
    })
    .await;
    signal(harness.id() as i32, Signal::INT);
    Finished::from(harness.wait_with_output().unwrap()).expect_code(130);
    scratch.run("check results").expect_code(3);
}

#[tokio::test]
async fn a_harness_that_stood_still_says_so_and_blames_no_worker() {
    let scratch = Scratch::new();
    let harness = scratch
        .start("--nemesis none --lock reentrant --topology standalone --time-limit 4 --json")
        .await;
    signal(harness.id() as i32, Signal::STOP);
    // The stall is the input here, and must outlast the time in which a worker has to answer.
    tokio::time::sleep(Duration::from_secs(23)).await;
    signal(harness.id() as i32, Signal::CONT);
    let summary =
        &Finished::from(harness.wait_with_output().unwrap()).expect_code(3).summaries()[0];
    assert!(summary["doubts"].to_string().contains("stood still"), "{summary}");
    assert!(summary["latency"]["acquire"]["max_us"].as_u64().unwrap() < 20_000_000, "{summary}");
}
