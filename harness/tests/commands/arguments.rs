//! Bad input is refused before anything starts.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use crate::support::{Finished, Scratch};

#[test]
fn bad_arguments_exit_2_with_the_cause_and_start_nothing() {
    let cases = [
        ("", "Usage"),
        ("--nemesis partiton", "none, partition"),
        ("--nemesis none --lock spin", "reentrant, fair, multi, redlock"),
        ("--nemesis none --topology mesh", "standalone, sentinel, cluster, independent"),
        ("--nemesis none --lease 0", "--lease is 0ns"),
        ("--nemesis none --lease 400d", "--lease is"),
        ("--nemesis none --wait soon", "such as 500ms"),
        ("--nemesis none --concurrency 0", "--concurrency is 0"),
        ("--nemesis none --concurrency 2 --workers 3", "--workers is 3"),
        ("--nemesis none --keys 0", "--keys is 0"),
        ("--nemesis none --time-limit 0", "--time-limit is 0ns"),
        ("--nemesis none --rate=-1", "--rate is -1"),
        ("--nemesis none --rate nan", "--rate is NaN"),
        ("--nemesis none --test-count 0", "--test-count"),
        ("--nemesis none --lock fair,redlock --topology cluster", "it runs on independent"),
        (
            "--nemesis none --lock fair --topology independent",
            "it runs on standalone, sentinel, cluster",
        ),
        ("--nemesis none --topology cluster --replica-acks 2", "--replica-acks is 2"),
        ("--nemesis none --topology standalone --replica-acks all", "needs replicas"),
        ("--nemesis none --replica-acks usual", "`all` or `default`"),
        ("--nemesis partition --workers 1", "a client on each side"),
        ("--nemesis failover --topology standalone", "--nemesis failover needs replicas"),
        ("--nemesis reset,failover --lock redlock", "--nemesis failover needs replicas"),
        ("--nemesis reshard --topology sentinel", "use --topology cluster"),
        ("--nemesis sentinel-restart --topology cluster", "use --topology sentinel"),
        ("--nemesis none --backend podman", "auto, local, docker"),
        ("--nemesis none --backend local --image redis:8", "--image needs Docker"),
        ("--nemesis none --toxiproxy http://toxiproxy.invalid:8474", "on this machine"),
        ("--nemesis none --toxiproxy ftp://127.0.0.1", "such as http://127.0.0.1:8474"),
        ("--nemesis none --redis-bin ./missing", "not an executable file"),
        ("--nemesis none --redis-bin /bin/true", "does not name Redis"),
        ("--nemesis none --out /dev/null/runs", "choose another with --out"),
        ("check missing", "cannot open missing"),
        ("check .", "holds no run"),
    ];
    let scratch = Scratch::new();
    for (arguments, cause) in cases {
        let run = scratch.run(arguments);
        assert!(
            run.code == 2 && run.stderr.contains(cause),
            "`{arguments}` exited {}: {}",
            run.code,
            run.stderr
        );
        assert_eq!((run.stdout.as_str(), scratch.run_folders().len()), ("", 0));
    }
}

#[test]
fn with_no_redis_and_no_installer_it_prints_the_install_command() {
    let scratch = Scratch::new();
    let mut command = scratch.command("--nemesis none");
    command
        .env("PATH", scratch.path())
        .env("XDG_CACHE_HOME", scratch.path())
        .env_remove("LOCKSTORM_REDIS_BIN");
    let run = Finished::from(command.output().unwrap()).expect_code(4);
    assert!(run.stderr.contains("apt-get install redis-server"), "{}", run.stderr);
}

#[test]
fn a_server_that_cannot_start_is_exit_4_with_its_own_words() {
    let scratch = Scratch::new();
    let server = scratch.path().join("server");
    let script = "#!/bin/sh\n[ \"$1\" = --version ] && echo 'Redis server v=7.0.0' && exit\necho 'out of luck'\nexit 1\n";
    // Written by another process: a file open in this one could be busy when it is run.
    let written = std::process::Command::new("sh")
        .args(["-c", "printf %s \"$1\" > \"$0\""])
        .arg(&server)
        .arg(script)
        .status();
    assert!(written.unwrap().success());
    fs::set_permissions(&server, fs::Permissions::from_mode(0o755)).unwrap();
    let run = scratch.run("--nemesis none --lock fair --redis-bin ./server --json").expect_code(4);
    assert!(run.stderr.contains("out of luck"), "{}", run.stderr);
    assert_eq!(run.summaries()[0]["outcome"], "error");
    scratch.run("check results").expect_code(3);
}

#[test]
fn completions_know_the_subcommands_and_the_faults() {
    for shell in ["bash", "zsh", "fish"] {
        let script = Scratch::new().run(&format!("completions {shell}")).expect_code(0).stdout;
        assert!(script.contains("shrink") && script.contains("drop-reply"), "{shell}");
    }
}
