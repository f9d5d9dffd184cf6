//! The Docker backend, against a real engine. Without one, the tests that need it say so.

use std::process::{Child, Command};

use lockstorm_testbed::eventually;
use rustix::process::Signal;

use crate::support::{
    Finished, Scratch, kill_with_its_janitor, matching, report_skipped, signal, verdicts,
};

const LONG_RUN: &str =
    "--nemesis none --lock fair --topology standalone --rate 20 --time-limit 2m --backend docker";

fn docker(arguments: &str) -> Option<String> {
    let output = Command::new("docker").args(arguments.split(' ')).output().ok()?;
    output.status.success().then(|| String::from_utf8(output.stdout).unwrap())
}

fn engine_is_missing() -> bool {
    let missing = docker("info")
        .is_none_or(|info| info.contains("rootless") || info.contains("Docker Desktop"));
    if missing {
        report_skipped("it needs a Docker engine that shares this machine's network");
    }
    missing
}

/// The containers and networks of the harness with this process id.
fn belongings(harness: u32) -> usize {
    let listings = ["ps --all", "network ls"]
        .map(|list| docker(&format!("{list} --format {{{{.Labels}}}}")).unwrap());
    let is_ours = |label: &&str| {
        label.starts_with("lockstorm.owner=")
            && label.split('-').nth(4) == Some(&harness.to_string())
    };
    listings.concat().split([',', '\n']).filter(is_ours).count()
}

fn finish(harness: Child, code: i32) -> Finished {
    let id = harness.id();
    let finished = Finished::from(harness.wait_with_output().unwrap()).expect_code(code);
    assert_eq!(belongings(id), 0);
    finished
}

#[test]
fn without_an_engine_auto_says_why_it_runs_locally_and_docker_exits_4() {
    let scratch = Scratch::new();
    let run = |arguments: &str| {
        let mut command = scratch.command(arguments);
        command.env("DOCKER_HOST", format!("unix://{}/missing.sock", scratch.path().display()));
        Finished::from(command.output().unwrap())
    };
    let flags = "--nemesis none --lock fair --topology standalone --time-limit 2 --json --backend";
    let refused = run(&format!("{flags} docker")).expect_code(4).stderr;
    assert!(refused.contains("missing.sock") && refused.contains("--backend local"), "{refused}");
    let local = run(&format!("{flags} auto")).expect_code(0);
    assert!(local.stderr.contains("local processes, since no Docker engine"), "{}", local.stderr);
    assert_eq!(local.summaries()[0]["backend"], "local");
    let advice = run("doctor").expect_code(0).stdout;
    assert!(advice.contains("Redis      yes") && advice.contains("Docker     no"), "{advice}");
    run("clean").expect_code(0);
}

#[tokio::test]
async fn a_partition_of_a_containerised_cluster_gives_two_holders() {
    if engine_is_missing() {
        return;
    }
    let scratch = Scratch::new();
    let flags = "--nemesis partition --lock reentrant --time-limit 5 --lease 30 --seed 1 --backend auto --json";
    let summary = &finish(scratch.start(flags).await, 0).summaries()[0];
    assert_eq!((verdicts(summary)[0], &summary["backend"]), ("invalid", &"docker".into()));
}

#[tokio::test]
async fn containers_are_paused_killed_and_given_a_false_clock() {
    if engine_is_missing() {
        return;
    }
    let scratch = Scratch::new();
    let flags = "--nemesis pause-server,kill-server-empty,clock-server --lock fair --topology sentinel \
                 --lease 2 --nemesis-interval 2 --time-limit 1 --seed 1 --backend docker --json";
    let summary = &finish(scratch.start(flags).await, 0).summaries()[0];
    assert_eq!(matching(&scratch.history(summary), "note", "landed").count(), 3);
}

#[tokio::test]
async fn a_named_image_is_run_and_a_container_that_dies_is_exit_4() {
    if engine_is_missing() {
        return;
    }
    let scratch = Scratch::new();
    let harness = scratch.start(LONG_RUN).await;
    let listing = docker("ps --format {{.Labels}}|{{.ID}}|{{.Image}}").unwrap();
    let line = listing.lines().find(|line| line.contains(&format!("-{}-", harness.id()))).unwrap();
    let [_, container, image] = line.split('|').collect::<Vec<_>>()[..] else { panic!("{line}") };
    docker(&format!("kill {container}")).unwrap();
    let stderr = finish(harness, 4).stderr;
    assert!(
        stderr.contains("n1 ended unexpectedly") && stderr.contains("Ready to accept"),
        "{stderr}"
    );

    let flags = "--nemesis none --lock fair --topology standalone --time-limit 2 --backend auto --json --image";
    assert_eq!(
        scratch.run(&format!("{flags} {image}")).expect_code(0).summaries()[0]["image"],
        image
    );
    assert!(
        scratch.run(&format!("{flags} ../info")).expect_code(4).stderr.contains("such as redis:8")
    );
}

#[tokio::test]
async fn nothing_outlives_an_interrupt_or_a_kill() {
    if engine_is_missing() {
        return;
    }
    let (first, second) = (Scratch::new(), Scratch::new());
    let (interrupted, mut killed) = tokio::join!(first.start(LONG_RUN), second.start(LONG_RUN));
    assert_eq!((belongings(interrupted.id()), belongings(killed.id())), (2, 2));
    signal(interrupted.id() as i32, Signal::INT);
    finish(interrupted, 130);
    killed.kill().unwrap();
    killed.wait().unwrap();
    eventually("the janitor has cleaned up", || belongings(killed.id()) == 0).await;
}

#[tokio::test]
async fn clean_removes_what_a_dead_run_left_and_nothing_else() {
    if engine_is_missing() {
        return;
    }
    let (first, second) = (Scratch::new(), Scratch::new());
    let (live, dead) = tokio::join!(first.start(LONG_RUN), second.start(LONG_RUN));
    let (dead_id, bystander) = (dead.id(), format!("lockstorm-bystander-{}", dead.id()));
    docker(&format!("network create --internal --label lockstorm.test {bystander}")).unwrap();
    kill_with_its_janitor(dead);
    let before =
        (belongings(dead_id), first.run("doctor").stdout.contains("run `lockstorm clean`"));
    let cleaned = first.run("clean");
    let after = (
        belongings(dead_id),
        belongings(live.id()),
        docker(&format!("network rm {bystander}")).is_some(),
    );
    signal(live.id() as i32, Signal::INT);
    finish(live, 130);
    assert_eq!((before, after), ((2, true), (0, 2, true)));
    assert!(cleaned.expect_code(0).stdout.contains("Removed the container"));
}

#[test]
fn where_the_engine_cannot_see_the_run_folder_auto_and_doctor_choose_local_processes() {
    if engine_is_missing() {
        return;
    }
    let scratch = Scratch::new();
    // A file system that is mounted in a private namespace is hidden from the engine.
    let run = |arguments: &str| {
        let script =
            format!("mkdir -p results && mount -t tmpfs none results && exec \"$0\" {arguments}");
        let mut command = Command::new("unshare");
        command.args(["--mount", "sh", "-c", &script, env!("CARGO_BIN_EXE_lockstorm")]);
        command.current_dir(scratch.path()).output().map(Finished::from)
    };
    if !run("--version").is_ok_and(|run| run.code == 0) {
        return report_skipped("it needs the right to make a mount namespace");
    }
    let flags = "--nemesis none --lock fair --topology standalone --time-limit 2 --json --backend";
    let local = run(&format!("{flags} auto")).unwrap().expect_code(0);
    assert!(local.stderr.contains("since containers cannot use files in"), "{}", local.stderr);
    assert_eq!(local.summaries()[0]["backend"], "local");
    let refused = run(&format!("{flags} docker")).unwrap().expect_code(4).stderr;
    assert!(
        refused.contains("cannot use files") && refused.contains("--backend local"),
        "{refused}"
    );
    let advice = run("doctor").unwrap().expect_code(0).stdout;
    assert!(advice.contains("Docker     no   containers cannot use files"), "{advice}");
}

#[test]
fn a_pull_that_fails_gives_the_engines_words_and_what_to_do() {
    if engine_is_missing() {
        return;
    }
    let port = lockstorm_testbed::free_port(std::net::Ipv4Addr::LOCALHOST);
    let image = format!("127.0.0.1:{port}/redis:8");
    let run = Scratch::new().run(&format!("--nemesis none --backend docker --image {image}"));
    let stderr = run.expect_code(4).stderr;
    assert!(
        stderr.contains("refused") && stderr.contains(&format!("docker pull {image}")),
        "{stderr}"
    );
}
