//! `lockstorm app`.

use std::fs;
use std::path::Path;
use std::process::Stdio;

use lockstorm_testbed::eventually;
use procfs::process::all_processes;
use serde_json::Value;

use crate::support::{Finished, Scratch, lacks_python, report_not_installed};

const EXAMPLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../examples/payouts");
const FILE: &str = r#"version = 1
start = "python3 counter.py work"
check = "python3 counter.py check"
keys = "counter:*"
lease = "1s"
copies = 2
nemesis = "pause-client"
time-limit = "4s"
[env]
COUNTER_REDIS = "$REDIS_HOST:$REDIS_PORT"
GREETING = "a private greeting"
"#;

/// Writes the test app, with each of these texts of its file replaced.
fn counter(edits: &[(&str, &str)]) -> Scratch {
    let (scratch, mut file) = (Scratch::new(), FILE.to_owned());
    for (old, new) in edits {
        assert!(file.contains(old), "the file has no {old:?}");
        file = file.replace(old, new);
    }
    scratch.write("shop/app.toml", &file);
    scratch.write("shop/counter.py", include_str!("../apps/counter.py"));
    scratch
}

fn processes_in(scratch: &Scratch) -> usize {
    let folder = scratch.path().canonicalize().unwrap();
    let all = all_processes().unwrap().flatten();
    all.filter(|it| it.cwd().is_ok_and(|cwd| cwd.starts_with(&folder))).count()
}

fn payouts(scratch: &Scratch, file: &str, flags: &str) -> Finished {
    let mut command = scratch.command(&format!("app --seed 1 --time-limit 8 {flags}"));
    command.arg(Path::new(EXAMPLE).join(file)).output().unwrap().into()
}

#[test]
fn the_payout_example_pays_twice_and_its_twin_does_not() {
    if lacks_python() {
        return;
    }
    let scratch = Scratch::new();
    let told = payouts(&scratch, "pays-twice.toml", "").expect_code(1);
    for words in ["was paid 2 times", "the key expired", "which takes it too", "conditional update"]
    {
        assert!(told.prose().contains(words), "{words}: {}", told.stdout);
    }
    assert!(told.stderr.contains("are its own"), "{}", told.stderr);
    let summary = payouts(&scratch, "repaired.toml", "--json").expect_code(0).summaries().remove(0);
    let invariant = &summary["properties"]["invariant"];
    assert_eq!(
        (&invariant["verdict"], &invariant["promise"]),
        (&"valid".into(), &"must-hold".into())
    );
    assert!(invariant["outlived"].as_u64().unwrap() > 0, "{summary}");
}

#[test]
fn a_failure_is_explained_stored_and_replayed_with_no_value_of_env() {
    if lacks_python() {
        return;
    }
    let scratch = counter(&[("\n", "\r\n\r\n"), ("time-limit", "Time_Limit")]);
    let summary =
        scratch.run("app shop/app.toml --json --trace").expect_code(1).summaries().remove(0);
    let (dir, invariant) = (summary["dir"].as_str().unwrap(), &summary["properties"]["invariant"]);
    assert!(invariant["evidence"][0]["events"][0]["what"].as_str().unwrap().contains("out twice"));
    let page = scratch.read(&format!("{dir}/report.html"));
    for words in ["&lt;b&gt;", "Holds by copy", "SET counter:lock", "as if it still held the lock"]
    {
        assert!(page.contains(words), "{words}");
    }
    assert_eq!(
        scratch.read(&format!("{dir}/logs/w1.log")),
        "starting with <redacted>\nfinished in peace\n"
    );
    for entry in walkdir::WalkDir::new(scratch.path().join(dir)) {
        let bytes = fs::read(entry.as_ref().unwrap().path()).unwrap_or_default();
        assert!(!String::from_utf8_lossy(&bytes).contains("private greeting"), "{entry:?}");
    }

    let checked = scratch.run(&format!("check {dir} --json")).expect_code(1).summaries().remove(0);
    assert_eq!(checked["properties"], summary["properties"]);
    let replayed = scratch.run(&format!("replay {dir} --test-count 1")).expect_code(1);
    assert!(replayed.stdout.contains("reproduced 1 of 1"), "{}", replayed.stdout);
    fs::remove_file(scratch.path().join("shop/app.toml")).unwrap();
    assert!(scratch.run(&format!("replay {dir}")).expect_code(2).stderr.contains("is gone"));
}

#[test]
fn a_bad_file_exits_2_with_its_line_and_starts_nothing() {
    for (old, new, cause) in [
        ("copies", "copys", "line 6: \"copys\" is no key here; did you mean \"copies\"?"),
        ("copies = 2", "copies = 1", "line 6: copies takes a number from 2"),
        ("copies = 2", "rate = 5", "line 6: rate is a setting of Lockstorm's own clients"),
        ("pause-client", "pause-clint", "line 7: invalid value 'pause-clint'"),
        ("pause-client", "cancel", "needs a driver"),
        ("\"1s\"", "\"soon\"", "line 5: lease takes a duration"),
        ("check = ", "# ", "it has no `check`"),
        ("version = 1", "version = 2", "line 1: version must be 1"),
        ("GREETING", "topology", "line 11: `topology` is below [env]"),
    ] {
        let scratch = counter(&[(old, new)]);
        let refused = scratch.run("app shop/app.toml").expect_code(2);
        assert!(refused.stderr.contains(cause), "{cause}: {}", refused.stderr);
        assert_eq!(scratch.names_in("results"), [""; 0]);
    }
}

#[test]
fn an_app_that_tests_nothing_never_passes_and_leaves_no_process() {
    if lacks_python() {
        return;
    }
    let (start, check) = ("python3 counter.py work", "python3 counter.py check");
    let hangs = "check-timeout = 2\ncheck = 'test ! -e once || sleep 600; touch once; \
        touch \"$LOCKSTORM_DIR/numbers\"'\n#";
    let refuses = |old: &str, new: &str, code: i32, cause: &str| {
        let scratch = counter(&[(old, new), ("pause-client", "none"), ("4s", "1s")]);
        let told = scratch.run("app shop/app.toml").expect_code(code);
        assert!(
            (told.prose() + &told.stderr).contains(cause),
            "{cause}: {}{}",
            told.stdout,
            told.stderr
        );
        assert_eq!(processes_in(&scratch), 0, "{cause}");
    };
    std::thread::scope(|scope| {
        scope.spawn(|| refuses(start, "setsid sleep 600 & sleep 600", 3, "no copy sent a command"));
        scope.spawn(|| refuses("counter:*", "shop:*", 3, "`keys` matched no key"));
        scope.spawn(|| refuses("copies = 2", "load = \"exit 7\"", 3, "`load` exited with 7"));
        refuses(start, "echo no such table; exit 3", 4, "no such table");
        refuses("copies = 2", "setup = \"exit 5\"", 4, "`setup` exited with 5");
        refuses(check, "python3 -c 1/0", 4, "the check itself is broken");
        refuses("check = ", hangs, 3, "the check did not end within 2s");
        refuses("lease = \"1s\"", "lease = \"200ms\"", 2, "set `lease` to the app's own");
    });
}

#[test]
fn a_freeze_whose_lock_nobody_else_takes_proves_nothing() {
    if lacks_python() {
        return;
    }
    let alone = "start = \"test $LOCKSTORM_COPY = 1 || sleep 600; ";
    let scratch = counter(&[("start = \"", alone), ("4s", "1s")]);
    let told = scratch.run("app shop/app.toml").expect_code(3).prose();
    assert!(told.contains("no other copy took the frozen copy"), "{told}");
}

#[test]
fn a_service_in_php_needs_only_a_file() {
    if which::which("php").inspect_err(|_| report_not_installed("php")).is_err() || lacks_python() {
        return;
    }
    let scratch = counter(&[("python3 counter.py work", "php counter.php")]);
    scratch.write("shop/counter.php", include_str!("../apps/counter.php"));
    assert!(
        scratch.run("app shop/app.toml").expect_code(1).prose().contains("was given out twice")
    );
}

#[tokio::test]
async fn a_killed_harness_leaves_no_copy_nor_its_children() {
    if lacks_python() {
        return;
    }
    let scratch = counter(&[
        ("start = \"", "start = \"setsid sleep 600 & env -i sleep 600 & "),
        ("4s", "10m"),
    ]);
    let mut harness = scratch.command("app shop/app.toml").stderr(Stdio::null()).spawn().unwrap();
    let holds = || fs::read_to_string(scratch.run_folders().first()?.join("holds.jsonl")).ok();
    eventually("a copy has had the lock", || holds().is_some_and(|it| it.contains("released")))
        .await;
    harness.kill().unwrap();
    harness.wait().unwrap();
    eventually("no process is left", || processes_in(&scratch) == 0).await;
}

#[test]
fn a_campaign_plays_an_app_under_its_own_faults() {
    if lacks_python() {
        return;
    }
    let scratch = counter(&[]);
    let campaign = "version = 1\nrate = 50\n[[matrix]]\napp = \"shop/app.toml\"\nnemesis = [\"none\", \"pause-client\"]\n";
    scratch.write("nightly.toml", campaign);
    let summaries =
        scratch.run("campaign nightly.toml --out night --json").expect_code(1).summaries();
    let outcomes = Vec::from_iter(summaries.iter().map(|it| &it["outcome"]));
    assert_eq!(outcomes, [&Value::from("kept"), &Value::from("broken")]);
    let junit = scratch.read("night/junit.xml");
    assert!(
        junit.contains("shop/app on standalone") && junit.contains("invariant must hold"),
        "{junit}"
    );
    let page = scratch.read("night/report.md");
    assert!(page.contains("not judged") && !page.contains("clients ask"), "{page}");
}
