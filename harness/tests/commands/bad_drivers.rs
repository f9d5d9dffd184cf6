//! A driver that misbehaves is exit 4, with the cause. It is no verdict on a lock.

use std::fs;
use std::process::Command;

use lockstorm_testbed::eventually;
use procfs::process::Process;

use crate::support::{Finished, SAMPLE, Scratch, report_not_installed};

const FLAGS: &str =
    "--nemesis none --lock reentrant --topology standalone --workers 1 --seed 1 --json";

/// Grants every acquire, to everyone at once, and does `mischief` at its 100th request.
fn script(scratch: &Scratch, mischief: &str) -> Command {
    let script = format!(
        r#"echo "last words" >&2
setsid sleep 300 & echo $! > children
sleep 300 & echo $! >> children
count=0
while read -r line; do
    id=${{line#*:}}; id=${{id%%,*}}; count=$((count + 1))
    echo "{{\"id\":$id,\"type\":\"ok\"}}"
    if [ $count = 100 ]; then {mischief}; fi
done"#
    );
    fs::write(scratch.path().join("driver.sh"), script).unwrap();
    let mut command = scratch.command(FLAGS);
    command.args(["--driver", "sh driver.sh"]);
    command
}

fn children_are_gone(scratch: &Scratch) -> bool {
    let listing = fs::read_to_string(scratch.path().join("children")).unwrap();
    let is_alive = |pid: &str| Process::new(pid.parse().unwrap()).is_ok_and(|it| it.is_alive());
    listing.lines().count() == 2 && !listing.lines().any(is_alive)
}

async fn assert_exit_4(mischief: &str, phrases: &[&str]) {
    let scratch = Scratch::new();
    let mut command = script(&scratch, mischief);
    let run = Finished::from(command.args(["--concurrency", "1"]).output().unwrap()).expect_code(4);
    for phrase in phrases {
        assert!(run.stderr.contains(phrase), "no {phrase:?} in:\n{}", run.stderr);
    }
    let checked = scratch.run("check results --json").expect_code(3);
    for summary in [&run.summaries()[0], &checked.summaries()[0]] {
        assert!(!summary.to_string().contains("invalid"), "{summary}");
    }
    eventually("its children are gone", || children_are_gone(&scratch)).await;
}

#[tokio::test]
async fn junk_is_quoted_with_the_end_of_standard_error() {
    for (mischief, cause) in [
        ("echo Connected!", "`Connected!`: it is no JSON object"),
        (r"printf '{\033[2J\377\n'", "`{\u{fffd}[2J\u{fffd}`"),
        (r#"echo '{"id":1,"type":"OK"}'"#, "unknown variant `OK`"),
        (r#"echo '{"id":1,"type":"ok"}'"#, "has had its answer"),
        (r#"echo '{"id":999999,"type":"ok"}'"#, "never sent"),
        (r#"echo '{"id":1,"type":"note","f":"hello"}'"#, "renew, lost or queued"),
        ("exit 7", "exit status: 7"),
    ] {
        assert_exit_4(mischief, &[cause, "last words"]).await;
    }
}

#[test]
fn two_holders_stand_although_the_driver_fails_later() {
    let scratch = Scratch::new();
    let mut command = script(&scratch, "exit 7");
    let run = command.args(["--concurrency", "2", "--keys", "1"]).output().unwrap();
    let summary = &Finished::from(run).expect_code(1).summaries()[0];
    assert_eq!(summary["properties"]["exclusion"]["verdict"], "invalid");
    assert!(summary["error"].as_str().unwrap().contains("exit status: 7"), "{summary}");
    scratch.run("check results").expect_code(1);
}

#[tokio::test]
async fn every_kind_of_flood_is_stopped() {
    assert_exit_4(r#"yes '{"id":1,"type":"note","f":"queued"}'"#, &["floods", "queued"]).await;
    assert_exit_4("yes ''", &["blank lines"]).await;
    assert_exit_4("cat /dev/zero", &["1 MiB"]).await;
    assert_exit_4("yes oops >&2", &["floods its standard error", "oops"]).await;
}

#[tokio::test]
async fn a_driver_that_hangs_does_not_hang_the_run() {
    assert_exit_4("sleep 300", &["did not answer request", "last words"]).await;
}

#[test]
fn a_driver_that_does_not_start_is_named() {
    for (driver, cause) in [
        ("redis_py", "one of redis-py"),
        ("sh missing.sh", "missing.sh"),
        ("sh -c 'exec sleep 300 >&-'", "closed its standard output"),
        (
            r#"sh -c 'echo "{\"id\":1,\"type\":\"fail\",\"error\":\"no licence\"}"; cat >&2'"#,
            "no licence",
        ),
    ] {
        let run = Scratch::new().command(FLAGS).args(["--driver", driver]).output().unwrap();
        let stderr = Finished::from(run).expect_code(4).stderr;
        assert!(stderr.contains(cause), "{stderr}");
    }
}

#[tokio::test]
async fn the_same_driver_without_mischief_breaks_exclusion() {
    let scratch = Scratch::new();
    let run = script(&scratch, ":").args(["--time-limit", "2"]).output().unwrap();
    let summary = &Finished::from(run).expect_code(1).summaries()[0];
    assert_eq!(summary["properties"]["exclusion"]["verdict"], "invalid");
    eventually("its children are gone", || children_are_gone(&scratch)).await;
}

#[test]
fn a_driver_that_never_takes_a_lock_proves_nothing() {
    let scratch = Scratch::new();
    let mut command = script(&scratch, ":");
    let path = scratch.path().join("driver.sh");
    let refusing = r#"while read -r line; do
    id=${line#*:}; id=${id%%,*}
    case $line in
    *acquire*) (sleep 0.3; echo "{\"id\":$id,\"type\":\"fail\",\"error\":\"bad URL\"}") & ;;
    *) echo "{\"id\":$id,\"type\":\"ok\"}" ;;
    esac
done"#;
    fs::write(&path, refusing).unwrap();
    command.args(["--time-limit", "4", "--concurrency", "4", "--keys", "1"]);
    let run = Finished::from(command.output().unwrap()).expect_code(3);
    assert!(run.stderr.contains("bad URL") && !run.stdout.contains("invalid"), "{}", run.stdout);

    fs::write(&path, refusing.replace("bad URL", "unsupported")).unwrap();
    Finished::from(command.output().unwrap()).expect_code(4);
}

#[tokio::test]
async fn its_children_do_not_outlive_a_killed_harness() {
    let scratch = Scratch::new();
    let mut command = script(&scratch, "touch started");
    let mut harness = command.args(["--time-limit", "2m"]).spawn().unwrap();
    eventually("the run is under way", || scratch.path().join("started").exists()).await;
    harness.kill().unwrap();
    harness.wait().unwrap();
    eventually("its children are gone", || children_are_gone(&scratch)).await;
}

#[test]
fn check_driver_names_the_rule_that_each_mistake_breaks() {
    if which::which("python3").is_err() {
        return report_not_installed("python3");
    }
    let mistakes = [
        (r#""busy""#, r#""taken""#, "FAIL  answers `busy` while another holds it"),
        ("str(self.lease_ms)", "str(self.lease_ms // 2)", "FAIL  keeps the lock in Redis"),
        (r#""not-owner""#, r#""not_owner""#, "FAIL  answers `not-owner`"),
        (r#"["no-subscribe"]"#, r#"["token"]"#, "FAIL  declares only known capabilities"),
        (r#"["no-subscribe"]"#, r#"["tokens"]"#, "a grant needs a `token`"),
        (
            "'DEL', KEYS[1])",
            "'DEL', KEYS[1]) * redis.call('SADD', KEYS[1] .. ':seen', ARGV[1])",
            "FAIL  leaves only its",
        ),
        (r#"["no-subscribe"]"#, r#"["renew"]"#, "FAIL  renews a lease"),
        ("**reply}), flush", "**reply}), end='\\n{}\\n', flush", "it printed `{}`"),
    ];
    let check = |(right, wrong, rule): (&str, &str, &str)| {
        let (scratch, sample) = (Scratch::new(), fs::read_to_string(SAMPLE).unwrap());
        fs::write(scratch.path().join("driver.py"), sample.replace(right, wrong)).unwrap();
        let run = scratch.command("check-driver").arg("python3 driver.py").output().unwrap();
        let report = Finished::from(run).expect_code(4).stdout;
        assert!(report.contains(rule), "{report}");
    };
    std::thread::scope(|scope| mistakes.map(|mistake| _ = scope.spawn(move || check(mistake))));
}
