//! Every planted bug is caught, and its correct twin is not: one quick case of each of those that
//! `scripts/sweep planted` measures.

use crate::support::Scratch;

#[track_caller]
fn assert_caught(bug: &str, twin: &str, property: &str, flags: &str) {
    let scratch = Scratch::new();
    let run = |lock: &str| scratch.run(&format!("--lock {lock} {flags} --seed 1 --json"));
    let (broken, correct) = std::thread::scope(|scope| {
        let correct = scope.spawn(|| run(twin));
        (run(&format!("broken-{bug}")), correct.join().unwrap())
    });
    let finding = &broken.expect_code(1).summaries()[0]["properties"][property];
    assert!(
        finding["verdict"] == "invalid" && finding["promise"] == "must-hold",
        "{bug}: {finding}"
    );
    assert_eq!(correct.expect_code(0).summaries()[0]["properties"][property]["verdict"], "valid");
}

fn under(nemesis: &str) -> String {
    format!("--nemesis {nemesis} --lease 4 --time-limit 4 --concurrency 8 --keys 2 --rate 200")
}

#[test]
fn leaks_are_caught() {
    assert_caught("two-step", "simple", "cleanup", &under("drop-reply"));
    assert_caught("double-count", "simple-reentrant", "liveness", &under("drop-reply"));
    assert_caught("zombie-watchdog", "simple", "cleanup", &under("cancel"));
}

#[test]
fn second_holders_are_caught() {
    assert_caught("blind-delete", "simple", "exclusion", &under("pause-client"));
    assert_caught("silent-loss", "simple", "exclusion", &under("partition"));
    assert_caught("flat-reentry", "simple-reentrant", "reentrancy", &under("none"));
}

#[test]
fn wronged_waiters_are_caught() {
    let flags = "--nemesis delay-subscribe --time-limit 4 --concurrency 8 --keys 2 --rate 200";
    assert_caught("lost-wakeup", "simple-reentrant", "liveness", flags);
    assert_caught("queue-jump", "simple-fair", "fairness", "--nemesis none --time-limit 4");
}

#[test]
fn mistakes_in_a_redlock_are_caught() {
    assert_caught("late-grant", "simple-redlock", "exclusion", &under("latency"));
    assert_caught("max-token", "simple-redlock", "fencing", &under("partition"));
    assert_caught("small-quorum", "simple-redlock", "exclusion", &under("partition"));
}
