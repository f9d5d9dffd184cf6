//! However a run ends, it leaves its history and no process.

use std::process::Child;

use lockstorm_testbed::eventually;
use procfs::process::Process;
use rustix::process::Signal;

use crate::support::{Finished, Scratch, children, signal};

struct Running {
    scratch: Scratch,
    harness: Child,
    servers: Vec<Process>,
    workers: Vec<Process>,
    janitor: Process,
}

impl Running {
    async fn start(time_limit: &str) -> Self {
        let scratch = Scratch::new();
        let flags =
            format!("--nemesis none --lock redlock --seed 1 --json --time-limit {time_limit}");
        let harness = scratch.start(&flags).await;
        let runs = |verb: &'static str| {
            move |it: &Process| it.cmdline().unwrap().get(1).is_some_and(|it| it == verb)
        };
        let (workers, others): (Vec<_>, Vec<_>) =
            children(&harness).into_iter().partition(runs("worker"));
        let (mut janitors, servers): (Vec<_>, Vec<_>) = others.into_iter().partition(runs("clean"));
        assert_eq!((servers.len(), workers.len(), janitors.len()), (5, 4, 1));
        Self { scratch, harness, servers, workers, janitor: janitors.remove(0) }
    }

    /// Waits for the harness and all its children, then checks the folder that they left.
    async fn finish(self, checked_code: i32) -> Finished {
        let finished = Finished::from(self.harness.wait_with_output().unwrap());
        eventually("every child is gone", || {
            !self.servers.iter().chain(&self.workers).chain([&self.janitor]).any(Process::is_alive)
        })
        .await;
        let checked = self.scratch.run("check results --json").expect_code(checked_code);
        assert!(checked.summaries()[0]["grants"].as_u64().unwrap() > 0);
        finished
    }
}

#[tokio::test]
async fn two_runs_at_once_end_normally() {
    let (first, second) = tokio::join!(Running::start("6"), Running::start("6"));
    first.finish(0).await.expect_code(0);
    second.finish(0).await.expect_code(0);
}

#[tokio::test]
async fn an_interrupt_exits_130() {
    // A child inherits a signal that is ignored, as under `nohup`, but not one that is handled.
    let _handler = tokio::signal::unix::signal(tokio::signal::unix::SignalKind::hangup()).unwrap();
    for kind in [Signal::INT, Signal::TERM, Signal::HUP] {
        let run = Running::start("2m").await;
        signal(run.harness.id() as i32, kind);
        assert_eq!(run.finish(3).await.expect_code(130).summaries()[0]["verdict"], "unknown");
    }
}

#[tokio::test]
async fn a_killed_harness_takes_its_children_with_it_even_stopped_ones() {
    let run = Running::start("2m").await;
    signal(run.workers[0].pid, Signal::STOP);
    signal(run.harness.id() as i32, Signal::KILL);
    run.finish(3).await;
}

#[tokio::test]
async fn a_server_that_dies_is_exit_4_with_the_end_of_its_log() {
    let run = Running::start("2m").await;
    signal(run.servers[0].pid, Signal::KILL);
    let finished = run.finish(3).await.expect_code(4);
    assert_eq!(finished.summaries()[0]["outcome"], "error");
    assert!(
        finished.stderr.contains("ended unexpectedly")
            && finished.stderr.contains("Ready to accept"),
        "{}",
        finished.stderr
    );
}

#[tokio::test]
async fn a_worker_that_dies_is_exit_4() {
    let run = Running::start("2m").await;
    signal(run.workers[0].pid, Signal::KILL);
    let stderr = run.finish(3).await.expect_code(4).stderr;
    assert!(stderr.contains("worker w") && stderr.contains("SIGKILL"), "{stderr}");
}

#[test]
fn a_harness_that_runs_out_of_files_says_so_and_what_to_do() {
    let scratch = Scratch::new();
    let run = "ulimit -n 64 && exec \"$0\" --nemesis none --lock fair --backend local --json";
    let mut command = std::process::Command::new("sh");
    command.current_dir(scratch.path()).args(["-c", run, env!("CARGO_BIN_EXE_lockstorm")]);
    let summary = Finished::from(command.output().unwrap()).expect_code(4).summaries().remove(0);
    let error = summary["error"].as_str().unwrap();
    assert!(error.contains("Too many open files") && error.contains("ulimit -Hn"), "{error}");
}
