//! The workloads of the library's other objects.

use crate::support::Scratch;

/// Two at a time, since a run mostly waits.
fn assert_valid(workloads: &[&str]) {
    let assert_one = |workload: &&str| {
        let flags =
            "--nemesis reset --time-limit 3 --nemesis-interval 1 --concurrency 10 --keys 1 --json";
        let scratch = Scratch::new();
        let summary = scratch
            .run(&format!("--workload {workload} {flags}"))
            .expect_code(0)
            .summaries()
            .remove(0);
        let own = &summary["properties"][workload];
        assert_eq!(
            [&own["verdict"], &own["promise"], &summary["workload"]],
            ["valid", "must-hold", workload]
        );
        assert_eq!(
            scratch.run("check results --json").summaries()[0]["properties"],
            summary["properties"]
        );
    };
    for pair in workloads.chunks(2) {
        std::thread::scope(|scope| {
            pair.iter().for_each(|workload| _ = scope.spawn(|| assert_one(workload)))
        });
    }
}

#[test]
fn the_objects_that_are_held_keep_their_promises_through_lost_replies() {
    assert_valid(&["read-write", "semaphore", "expirable-semaphore", "latch"]);
}

#[test]
fn so_do_the_data_objects() {
    assert_valid(&[
        "atomic-long",
        "bucket",
        "map",
        "cached-map",
        "set",
        "list",
        "queue",
        "delayed-queue",
    ]);
}

#[test]
fn a_failover_loses_acknowledged_writes_and_the_report_says_so() {
    let scratch = Scratch::new();
    let text = scratch.run("--workload set --topology sentinel --nemesis partition --time-limit 3 --concurrency 10").expect_code(0).stdout;
    assert!(text.contains("allowed") && text.contains("lost an acknowledged add"), "{text}");
    assert!(text.contains("known limit: a failover may lose acknowledged writes"), "{text}");
    let page = std::fs::read_to_string(scratch.run_folders()[0].join("report.html")).unwrap();
    assert!(page.contains("Operations by client") && page.contains("The violation, zoomed in"));
}

#[test]
fn what_does_not_apply_to_a_workload_is_refused() {
    let scratch = Scratch::new();
    for (flags, message) in [
        ("--nemesis none --workload set --lock fair", "leave --lock out"),
        ("--nemesis none --workload set --driver redis-py", "leave --driver out"),
        (
            "--nemesis none --workload set --topology independent",
            "use standalone, sentinel or cluster",
        ),
        ("--nemesis cancel --workload queue", "it is aimed at an acquire"),
        ("--nemesis kill-holder --workload semaphore", "never return"),
    ] {
        let stderr = scratch.run(flags).expect_code(2).stderr;
        assert!(stderr.contains(message), "{flags}: {stderr}");
    }
}
