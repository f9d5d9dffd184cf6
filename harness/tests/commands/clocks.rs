//! When a clock's jump counts as landed, and where it cannot be tried.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use rustix::process::Signal;

use crate::support::{
    Finished, Scratch, lacks_python, matching, report_skipped, signal, write_sample_with,
};

const FLAGS: &str = "--lock reentrant --topology standalone --lease 2 --time-limit 3 --concurrency 8 \
                     --rate 100 --seed 1 --json";
/// The shell loads the library that shifts clocks, and the driver does not.
const OUT_OF_REACH: &str = "sh -c 'date >&2; env -u LD_PRELOAD python3 driver.py; :'";

#[test]
fn a_jump_lands_on_the_driver_and_not_on_the_shell_around_it() {
    if lacks_python() {
        return;
    }
    let wrapped = "sh -c 'python3 driver.py; :'";
    let check = |driver, on_each_command: &str, code, f, proof: &str| {
        let scratch = Scratch::new();
        let edit = format!("{on_each_command}; command = ");
        write_sample_with(&scratch, &[("command = ", &edit)]);
        let mut command = scratch.command(&format!("--nemesis clock-client {FLAGS}"));
        let run = Finished::from(command.args(["--driver", driver]).output().unwrap());
        let history = scratch.history(&run.expect_code(code).summaries()[0]);
        let notes = Vec::from_iter(matching(&history, "note", f).map(ToString::to_string));
        assert!(notes.iter().any(|note| note.contains(proof)), "{notes:?}");
    };
    std::thread::scope(|scope| {
        scope.spawn(|| check(wrapped, "time.time()", 0, "landed", "read the shifted time"));
        scope.spawn(|| check(wrapped, "pass", 0, "landed", "did not read that clock"));
        check(OUT_OF_REACH, "time.time()", 3, "not-landed", "cannot be moved");
    });
}

#[test]
fn all_skips_a_clock_that_cannot_be_moved() {
    if lacks_python() {
        return;
    }
    let scratch = Scratch::new();
    write_sample_with(&scratch, &[]);
    let mut command = scratch.command(&format!("--nemesis all {FLAGS}"));
    command.args(["--driver", OUT_OF_REACH]).stdout(Stdio::null()).stderr(Stdio::piped());
    let mut harness = command.spawn().unwrap();
    let mut lines = BufReader::new(harness.stderr.take().unwrap()).lines().map(Result::unwrap);
    let line = lines.find(|line| line.starts_with("Skipping clock-client"));
    signal(harness.id() as i32, Signal::TERM);
    harness.wait().unwrap();
    assert!(line.unwrap().contains("cannot be moved"));
}

#[test]
fn a_folder_that_is_mounted_noexec_is_named_as_the_cause() {
    let scratch = Scratch::new();
    let in_a_mount_of_its_own = |then: &str| {
        let script = format!("mkdir -p out && mount -t tmpfs -o noexec none out && {then}");
        let mut command = Command::new("unshare");
        command.args(["-rm", "sh", "-c", &script, env!("CARGO_BIN_EXE_lockstorm")]);
        command.current_dir(scratch.path()).output().map(Finished::from)
    };
    if !in_a_mount_of_its_own(":").is_ok_and(|probe| probe.code == 0) {
        return report_skipped("it needs a mount namespace");
    }
    for fault in ["clock-server", "clock-client"] {
        let run = format!("\"$0\" --nemesis {fault} --backend local --out out {FLAGS}");
        let stderr = in_a_mount_of_its_own(&run).unwrap().expect_code(2).stderr;
        assert!(stderr.contains("out is on a file system that is mounted noexec"), "{stderr}");
    }
}
