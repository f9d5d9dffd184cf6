//! Others' locks: the ready drivers over their real libraries, and the sample.

use std::process::Command;

use serde_json::Value;

use crate::support::{Finished, SAMPLE, Scratch, matching, report_not_installed, time};

const QUIET: &str = "--nemesis none --time-limit 3 --concurrency 8 --rate 100 --seed 1 --json";

fn python_is_missing() -> bool {
    let venv = Command::new("python3").args(["-c", "import ensurepip"]).output();
    let missing = !venv.is_ok_and(|output| output.status.success());
    if missing {
        report_not_installed("python3 with its venv module");
    }
    missing
}

pub fn run(scratch: &Scratch, driver: &str, flags: &str) -> Finished {
    scratch.command(flags).args(["--driver", driver]).output().unwrap().into()
}

fn exclusion(summary: &Value) -> [&str; 2] {
    ["verdict", "promise"].map(|field| summary["properties"]["exclusion"][field].as_str().unwrap())
}

pub fn assert_conforms_and_excludes(driver: &str, library: &str) {
    let scratch = Scratch::new();
    let checked = scratch.command("check-driver").arg(driver).output().unwrap();
    assert!(Finished::from(checked).expect_code(0).stdout.contains("keeps the protocol"));
    let summaries = run(&scratch, driver, QUIET).expect_code(0).summaries();
    let [summary] = &summaries[..] else { panic!("{summaries:?}") };
    assert_eq!(exclusion(summary), ["valid", "must-hold"]);
    assert!(summary["driver_version"].as_str().unwrap().starts_with(library), "{summary}");
    let properties = Vec::from_iter(summary["properties"].as_object().unwrap().keys());
    assert_eq!(properties, ["cleanup", "exclusion", "liveness", "lost-updates"]);
    assert_eq!(&scratch.run("check results --json").expect_code(0).summaries()[0], summary);
}

#[test]
fn rslock_conforms() {
    assert_conforms_and_excludes("rslock", "rslock 0.10.0");
}

#[test]
fn redis_py_conforms() {
    if !python_is_missing() {
        assert_conforms_and_excludes("redis-py", "redis ");
    }
}

#[test]
fn python_redis_lock_conforms() {
    if !python_is_missing() {
        assert_conforms_and_excludes("python-redis-lock", "python-redis-lock ");
    }
}

#[test]
fn pottery_conforms() {
    if !python_is_missing() {
        assert_conforms_and_excludes("pottery", "pottery ");
    }
}

#[test]
fn the_sample_conforms_and_is_run_on_the_one_setup_that_it_supports() {
    assert!(std::fs::read_to_string(SAMPLE).unwrap().lines().count() < 100);
    if !python_is_missing() {
        assert_conforms_and_excludes(&format!("python3 '{SAMPLE}'"), "sample");
    }
}

#[test]
fn the_worker_conforms_in_every_capability() {
    let worker = format!("'{}' worker", env!("CARGO_BIN_EXE_lockstorm"));
    let check = |lock: &str| {
        let scratch = Scratch::new();
        let run = scratch.command(&format!("check-driver --lock {lock}")).arg(&worker).output();
        Finished::from(run.unwrap()).expect_code(0).stdout
    };
    let (fair, multi) = std::thread::scope(|scope| {
        let multi = scope.spawn(|| check("multi"));
        (check("fair"), multi.join().unwrap())
    });
    // Only a fixed lease is extended, and a release uses its guard up.
    let skipped = fair.lines().filter(|line| line.starts_with("skip"));
    let lacking = Vec::from_iter(skipped.filter_map(|line| line.split('`').nth(1)));
    assert_eq!(lacking, ["extend", "release-again", "release-stale"], "{fair}");
    assert_eq!(fair.matches("skip").count(), 3, "{fair}");
    assert!(multi.contains("ok    takes all of several"), "{multi}");
}

#[test]
fn an_older_redis_py_has_two_holders_although_the_failover_outlasts_its_lease() {
    if python_is_missing() {
        return;
    }
    let scratch = Scratch::new();
    let flags = "--nemesis partition --topology sentinel --driver-option version=5.2.1 --lease 1 \
                 --time-limit 4 --concurrency 8 --rate 100 --seed 1 --json";
    let summary = &run(&scratch, "redis-py", flags).expect_code(0).summaries()[0];
    assert_eq!(exclusion(summary), ["invalid", "may-break"]);
    assert_eq!(summary["driver_version"], "redis 5.2.1");
    let report = scratch.read(&format!("{}/report.html", summary["dir"].as_str().unwrap()));
    assert!(report.contains("send WAIT") && !report.contains("(--replica-acks all)"));

    // It tells no deadline, so each counts from its invocation, and waits are kept short.
    let history = scratch.history(summary);
    let invocations = || matching(&history, "invoke", "acquire");
    assert!(invocations().all(|event| event["wait"].as_u64().unwrap() < 250_000_000));
    let grant = matching(&history, "ok", "acquire").next().unwrap();
    let invoked = invocations().find(|event| event["process"] == grant["process"]).unwrap();
    assert_eq!(grant["valid_until"], time(invoked) + 1_000_000_000);
}

#[test]
fn a_holder_that_knows_no_deadline_overlaps_its_successor() {
    if python_is_missing() {
        return;
    }
    let flags = "--nemesis pause-client --lease 2 --time-limit 4 --concurrency 8 --rate 100 --seed 1 --json";
    let summary = &run(&Scratch::new(), "python-redis-lock", flags).expect_code(0).summaries()[0];
    assert_eq!(exclusion(summary), ["invalid", "may-break"]);
}

#[test]
fn what_a_driver_cannot_do_is_exit_2_and_leaves_no_folder() {
    let mut cases = vec![
        ("redis-py", "--lock redlock", "has no redlock lock on independent"),
        ("python-redis-lock", "--topology cluster", "it has reentrant on standalone"),
        ("python-redis-lock", "--lease 1500ms", "whole seconds"),
        ("pottery", "--driver-option slep=1", "choose from version"),
        ("redis-py", "--driver-option sleep=soon", "a number of seconds"),
        ("redis-py", "--driver-option version=--index-url", "one version"),
        ("rslock", "--driver-option version=0.9.0", "0.10.0 is built in"),
        ("rslock", "--driver-option retry_delay_ms=0", "from 1"),
        ("rslock", "--nemesis delay-subscribe", "never subscribes"),
        ("cd x && ./driver", "", "not run by a shell"),
        ("python3 'x", "", "unclosed quote"),
    ];
    let sample = format!("python3 '{SAMPLE}'");
    if !python_is_missing() {
        cases.push((&sample, "--lock redlock", "no redlock lock on independent"));
        cases.push((&sample, "--lock reentrant --replicas 1", "no reentrant lock on sentinel"));
        cases.push((&sample, "--topology standalone --nemesis cancel", "cannot cancel"));
    }
    for (driver, flags, cause) in cases {
        let scratch = Scratch::new();
        let stderr =
            run(&scratch, driver, &format!("--nemesis none {flags}")).expect_code(2).stderr;
        assert!(stderr.contains(cause) && scratch.run_folders().is_empty(), "{stderr}");
    }
}

#[test]
fn a_server_that_refuses_writes_is_not_taken_for_a_busy_lock() {
    let flags = "--nemesis none --lock reentrant --topology standalone --redis-conf redis.conf \
                 --time-limit 2 --concurrency 2 --rate 20 --wait 0 --json";
    let check = |driver| {
        let scratch = Scratch::new();
        scratch.write("redis.conf", "maxmemory 1");
        let history = scratch.history(&run(&scratch, driver, flags).summaries()[0]);
        let mut errors = matching(&history, "info", "acquire").map(|it| it["error"].to_string());
        assert!(errors.any(|error| error.contains("maxmemory")), "{driver}");
        assert!(history.iter().all(|event| event["error"] != "busy"), "{driver}");
    };
    check("rslock");
    if !python_is_missing() {
        check("pottery");
    }
}
