//! Drivers in Java, PHP and Node: the loops with their samples, and the ready drivers on them.

use std::process::Command;

use crate::drivers::{assert_conforms_and_excludes, run};
use crate::support::{Finished, SAMPLE, Scratch, matching, report_not_installed, report_skipped};

/// A hold outlasts most gaps between acquires, so that clients are sure to meet.
const BRIEF: &str = "--nemesis none --time-limit 1 --concurrency 4 --workers 2 --rate 50 --keys 2 \
                     --hold 40ms --seed 1";

fn lacks(program: &str) -> bool {
    which::which(program).inspect_err(|_| report_not_installed(program)).is_err()
}

/// Returns why `doctor` says that the ready driver cannot run, if it does.
fn lack_of(driver: &str) -> Option<String> {
    let report = Scratch::new().run("doctor").expect_code(0).stdout;
    let line = report.lines().find_map(|line| line.strip_prefix(&format!("{driver} "))).unwrap();
    line.trim_start().strip_prefix("no ").map(|lack| lack.trim().to_owned())
}

/// Follows the instructions of `new-driver`, and returns the report of its `check-driver`.
fn try_the_sample(scratch: &Scratch, language: &str) -> String {
    let said = scratch.run(&format!("new-driver {language} --out .")).expect_code(0).stdout;
    let steps = said.lines().filter_map(|line| line.strip_prefix("  "));
    let lockstorm = format!("'{}' ", env!("CARGO_BIN_EXE_lockstorm"));
    let script = Vec::from_iter(steps).join(" && ").replace("lockstorm ", &lockstorm);
    let mut shell = Command::new("sh");
    shell.args(["-c", &script]).current_dir(scratch.path()).env("LOCKSTORM_BACKEND", "local");
    let report = Finished::from(shell.output().unwrap()).expect_code(0).stdout;
    assert!(report.contains("The driver keeps the protocol"), "{report}");
    report
}

#[test]
fn the_java_sample_conforms_and_is_warmed_up_outside_the_history() {
    if lacks("javac") {
        return;
    }
    let scratch = Scratch::new();
    let report = try_the_sample(&scratch, "java");
    assert!(report.contains("ok    cancels a wait"), "{report}");

    let driver = "java -XX:TieredStopAtLevel=1 -cp classes lockstorm.SampleDriver";
    let flags = format!("{BRIEF} --lock reentrant --topology standalone");
    let table = run(&scratch, driver, &flags).expect_code(0).stdout;
    assert!(table.lines().any(|row| row.starts_with("sample 1 ")), "{table}");
    let summary = &scratch.run("check results --json").summaries()[0];
    assert_eq!(summary["driver"], driver);
    let history = scratch.history(summary);
    assert!(matching(&history, "ok", "acquire").count() > 0);
    assert!(history.iter().all(|event| !event.to_string().contains("warmup")));
}

#[test]
fn the_node_sample_conforms_and_is_never_overwritten() {
    if lacks("node") {
        return;
    }
    let scratch = Scratch::new();
    let report = try_the_sample(&scratch, "node");
    assert!(report.contains("ok    cancels a wait"), "{report}");
    scratch.write("sample.mjs", "mine");
    assert!(
        scratch.run("new-driver node --out .").expect_code(2).stderr.contains("exists already")
    );
    assert_eq!(scratch.read("sample.mjs"), "mine");
}

#[test]
fn the_php_sample_conforms_although_it_blocks_and_cannot_wait() {
    if !lacks("php") {
        let report = try_the_sample(&Scratch::new(), "php");
        assert!(report.contains("ok    serves others while one process waits"), "{report}");
    }
}

#[test]
fn symfony_lock_conforms() {
    match lack_of("symfony-lock") {
        Some(_) => report_not_installed("Symfony Lock"),
        None => assert_conforms_and_excludes("symfony-lock", "Symfony Lock "),
    }
}

#[test]
fn laravel_conforms_and_is_asked_to_wait_only_for_whole_seconds() {
    if lack_of("laravel").is_some() {
        return report_not_installed("Laravel's cache");
    }
    assert_conforms_and_excludes("laravel", "Laravel ");
    let scratch = Scratch::new();
    let flags = format!("{BRIEF} --wait 300ms --json");
    let history = scratch.history(&run(&scratch, "laravel", &flags).expect_code(0).summaries()[0]);
    let mut waits = matching(&history, "invoke", "acquire").map(|event| &event["wait"]).peekable();
    assert!(waits.peek().is_some() && waits.all(|wait| wait == 1_000_000_000));
}

#[test]
fn node_redlock_conforms() {
    match lack_of("node-redlock") {
        Some(_) => report_skipped("it needs redlock and ioredis in NODE_PATH"),
        None => assert_conforms_and_excludes("node-redlock", "redlock 5"),
    }
}

#[test]
fn redisson_conforms_and_runs_a_semaphore() {
    if lack_of("redisson").is_some() {
        return report_skipped("it needs Redisson and its dependencies in CLASSPATH");
    }
    let scratch = Scratch::new();
    let report = scratch.run("check-driver redisson --lock fair --topology standalone");
    assert!(report.expect_code(0).stdout.contains("ok    notes `queued`"));
    // An interrupt can strand a permit, and the end of a run interrupts every waiter.
    let flags = format!("{BRIEF} --workload semaphore --driver-option cancel=false --json");
    let summary = &run(&scratch, "redisson", &flags).expect_code(0).summaries()[0];
    assert_eq!(summary["verdict"], "valid");
    assert!(summary["driver_version"].as_str().unwrap().starts_with("Redisson "), "{summary}");
}

#[test]
fn a_missing_runtime_or_library_is_exit_2_with_the_command_that_supplies_it() {
    let refusal = |driver: &str, change: &dyn Fn(&mut Command)| {
        let scratch = Scratch::new();
        // This project has none of the libraries, whatever the machine has.
        scratch.write("vendor/autoload.php", "<?php");
        let mut command = scratch.command(&format!("--nemesis none --driver {driver}"));
        change(command.env_remove("CLASSPATH").env_remove("NODE_PATH"));
        let said = Finished::from(command.output().unwrap()).expect_code(2).stderr;
        assert!(!said.contains("Running") && scratch.run_folders().is_empty(), "{said}");
        Vec::from_iter(said.split_whitespace()).join(" ")
    };
    for (driver, program, runtime, library) in [
        ("redisson", "javac", "install default-jdk-headless", "mvn dependency:"),
        ("symfony-lock", "php", "install php-cli php-redis", "composer require symfony/lock"),
        ("laravel", "php", "install php-cli php-redis", "composer require illuminate/cache"),
        ("node-redlock", "node", "install nodejs", "npm install redlock"),
    ] {
        let said = refusal(driver, &|command| _ = command.env("PATH", "/nowhere"));
        assert!(said.contains(runtime), "{said}");
        if !lacks(program) {
            let said = refusal(driver, &|_| {});
            assert!(said.contains(library), "{said}");
        }
    }
}

#[test]
fn an_option_that_changes_the_quorum_is_refused_under_faults() {
    for command in ["--nemesis pause-server", "explore"] {
        let flags = format!("{command} --driver-option servers=4");
        let said = run(&Scratch::new(), "node-redlock", &flags).expect_code(2).stderr;
        assert!(said.contains("--nemesis none"), "{said}");
    }
}

#[test]
fn a_driver_runs_only_the_workloads_that_it_declares() {
    let scratch = Scratch::new();
    let refused = run(&scratch, "rslock", "--nemesis none --workload semaphore").expect_code(2);
    assert!(refused.stderr.contains("has no semaphore"), "{}", refused.stderr);
    if !lacks("python3") {
        // It knows of no workloads, and answers as for a plain lock.
        let flags = "--nemesis none --workload read-write";
        let refused = run(&scratch, &format!("python3 '{SAMPLE}'"), flags).expect_code(2);
        assert!(refused.stderr.contains("does not declare `read-write`"), "{}", refused.stderr);
    }

    let worker = format!("'{}' worker", env!("CARGO_BIN_EXE_lockstorm"));
    let serves = |workload: &str, rule: &str| {
        let scratch = Scratch::new();
        let mut check = scratch.command(&format!("check-driver --workload {workload}"));
        let report = Finished::from(check.arg(&worker).output().unwrap()).expect_code(0).stdout;
        assert!(report.contains(rule), "{report}");
        // A valid verdict needs enough contention to take every permit, and to meet a downgrade.
        let load = "--time-limit 3 --concurrency 16 --workers 2 --keys 1 --rate 300 --hold 20ms";
        let flags = format!("--nemesis none {load} --seed 1 --workload {workload} --json");
        assert_eq!(
            run(&scratch, &worker, &flags).expect_code(0).summaries()[0]["verdict"],
            "valid"
        );
    };
    std::thread::scope(|scope| {
        scope.spawn(|| serves("semaphore", "ok    counts permits"));
        serves("read-write", "ok    downgrades a writer");
    });
}
