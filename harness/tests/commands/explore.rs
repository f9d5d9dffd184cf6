//! `explore`, the replay of its findings, and a campaign's explorations.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::{Finished, SAMPLE, Scratch, lacks_python, signal, write_sample_with};

const CHECKED_RELEASE: &str = r#"self.send("EVAL", RELEASE, "1", self.name, self.owner) == ":1""#;
const TWO_STEP_RELEASE: &str = r#"(self.send("EVAL", "return redis.call('GET', KEYS[1]) == ARGV[1]", "1", self.name, self.owner)
    == ":1" and self.send("DEL", self.name) == ":1")"#;
const RAISE: &str = "            raise ConnectionError(";

fn with_driver(scratch: &Scratch, arguments: &str, driver: &str) -> Finished {
    scratch.command(arguments).args(["--driver", driver]).output().unwrap().into()
}

fn kinds(result: &Value) -> Vec<&str> {
    result["findings"].as_array().unwrap().iter().map(|it| it["kind"].as_str().unwrap()).collect()
}

#[test]
fn a_bug_is_named_beside_a_crash_and_its_replay_fails_until_it_is_fixed() {
    if lacks_python() {
        return;
    }
    let scratch = Scratch::new();
    let crash = format!(
        "            words[0] == 'DEL' and 'READONLY' in reply and __import__('os')._exit(9)\n{RAISE}"
    );
    let edits = [(CHECKED_RELEASE, TWO_STEP_RELEASE), (RAISE, &crash), ("sample 1", "<b>mine</b>")];
    write_sample_with(&scratch, &edits);
    let result = with_driver(&scratch, "explore --json", "python3 driver.py")
        .expect_code(1)
        .summaries()
        .remove(0);
    assert_eq!(
        (&result["outcome"], &result["complete"]),
        (&"broken".into(), &true.into()),
        "{result}"
    );
    let failure = &result["failures"][0];
    assert_eq!(failure["schedule"], "error (READONLY) at DEL of a release", "{result}");
    assert!(failure["error"].as_str().unwrap().contains("exit status: 9"), "{failure}");

    let finding = &result["findings"][0];
    let fields =
        ["severity", "operation", "command", "fault"].map(|it| finding[it].as_str().unwrap());
    assert_eq!(fields, ["safety", "release", "DEL", "delay"], "{result}");
    assert_eq!(kinds(&result), ["release-not-atomic"], "{result}");
    let (home, dir) = (result["dir"].as_str().unwrap(), finding["dir"].as_str().unwrap());
    let page = scratch.read(&format!("{home}/index.html"));
    assert!(page.contains("<svg") && page.contains("&lt;b&gt;mine") && page.contains("Fix: "));
    let junit = scratch.read(&format!("{home}/junit.xml"));
    let junit = roxmltree::Document::parse(&junit).unwrap();
    let count = |name| junit.descendants().filter(|it| it.has_tag_name(name)).count() as u64;
    assert_eq!(count("testcase"), result["schedules"].as_u64().unwrap() + 1);
    assert!(count("failure") > 1 && count("error") == 1);

    let replay = format!("replay {dir} --test-count 1");
    let again = scratch.run(&replay).expect_code(1).prose();
    assert!(again.contains("release-not-atomic: reproduced 1 of 1"), "{again}");
    assert!(again.contains("which deletes another client's lock"), "{again}");
    let fixed = with_driver(&scratch, &replay, &shlex::try_join(["python3", SAMPLE]).unwrap());
    assert!(fixed.expect_code(0).prose().contains("reproduced 0 of 1"));
    assert!(
        scratch.run(&format!("shrink {dir}")).expect_code(2).stderr.contains("one fault already")
    );
}

/// Its heartbeat is a key beside the lock, and its first error ends it.
const WATCHDOG: &str = r#"
def watch(lock, slot):
    renew = RELEASE.replace("'DEL', KEYS[1]", "'PEXPIRE', KEYS[1], ARGV[2]")
    while not time.sleep(lock.lease_ms / 2500) and held.get(slot) is lock:
        lock.send("SET", f"beat:{uuid.uuid4().hex}", "1", "PX", str(lock.lease_ms))
        lock.send("EVAL", renew, "1", lock.name, lock.owner, str(lock.lease_ms))

def handle("#;

/// Its reentries are counted in the process, and an inner release leaves a marker for a moment.
const REENTRY: &str = r#"
    elif request["op"] != "retire" and (mine := held.get((request.get("process"), request.get("key")))) and (request["op"] == "acquire" or mine.depth):
        mine.depth += 1 if request["op"] == "acquire" else -1
        if request["op"] == "release":
            mine.send("SET", f"marker:{mine.name}", "1", "PX", "9000")
            threading.Thread(target=mine.send, args=("DEL", f"marker:{mine.name}")).start()
        return {"type": "ok"}
    elif request["op"] == "acquire":"#;

fn replay_at_a_renewal(mut fault: Value, code: i32) -> Value {
    fault["at"] = json!({"phase": "renew", "command": "EVAL", "nth": 1, "servers": [0]});
    replay_with_a_watchdog(fault, &[], code)
}

/// Plays one fault on the sample with that watchdog, and with these further `edits`.
fn replay_with_a_watchdog(fault: Value, edits: &[(&str, &str)], code: i32) -> Value {
    let slot = r#"request["process"], request["key"]"#;
    let keep = format!("held[{slot}] = lock");
    let start = format!("{keep}; threading.Thread(target=watch, args=(lock, ({slot}))).start()");
    let forget = r#"[held.pop(it) for it in list(held) if it[0] == request["process"]] #"#;
    let watchdog = [
        ("def handle(", WATCHDOG),
        (&keep, &start),
        ("# This lock renews nothing", forget),
        ("\"no-subscribe\"", "\"renew\""),
    ];
    replay_on_the_sample(fault, &[&watchdog, edits].concat(), code)
}

fn replay_on_the_sample(fault: Value, edits: &[(&str, &str)], code: i32) -> Value {
    let scratch = Scratch::new();
    write_sample_with(&scratch, edits);
    let mut scenario: Value =
        serde_json::from_str(include_str!("../stored/v1/scenario.json")).unwrap();
    let settings = json!({
        "lock": "reentrant", "topology": "standalone", "concurrency": 3, "workers": 3, "lease": "3s",
        "driver": {"name": "python3 driver.py"}, "nemeses": [], "steps": [],
    });
    scenario.as_object_mut().unwrap().extend(settings.as_object().unwrap().clone());
    let mut schedule = fault;
    schedule["version"] = 1.into();
    schedule.as_object_mut().unwrap().entry("schedule").or_insert("fault".into());
    scratch.write("finding/scenario.json", &scenario.to_string());
    scratch.write("finding/schedule.json", &schedule.to_string());
    scratch.run("replay finding --test-count 1 --json").expect_code(code).summaries().remove(0)
}

#[test]
fn a_key_that_outlasts_the_lease_is_named_in_plain_words() {
    if lacks_python() {
        return;
    }
    let long = (r#""NX", "PX", str(self.lease_ms))"#, r#""NX", "PX", "300000")"#);
    let shorten = (
        "        return True\n",
        "        return self.send('PEXPIRE', self.name, str(self.lease_ms)) == ':1'\n",
    );
    let at = json!({"phase": "acquire", "command": "PEXPIRE", "nth": 1, "servers": [0]});
    let result = replay_on_the_sample(json!({"fault": "kill", "at": at}), &[long, shorten], 1);
    let title = result["findings"][0]["title"].as_str().unwrap();
    assert!(title.starts_with("SET gives the lock's key an expiry of 300 s"), "{result}");
}

/// After an error it frees the lock, and then says that it is lost, or only that something failed.
const EXTEND: &str = r#"
    elif request["op"] == "extend":
        lock = held[request["process"], request["key"]]
        try:
            lock.send("PEXPIRE", lock.name, str(request["lease_ms"]))
        except OSError:
            lock.release()
            return ANSWER
        return {"type": "ok"}
    elif request["op"] == "release":"#;

#[test]
fn an_extend_may_free_the_lock_only_if_it_tells_the_holder() {
    if lacks_python() {
        return;
    }
    let at = json!({"phase": "extend", "command": "PEXPIRE", "nth": 1, "servers": [0]});
    let fault = json!({"fault": "error", "code": "READONLY", "lasts": false, "at": at});
    for (answer, code) in [(r#""fail", "error": "not-owner""#, 0), (r#""info", "error": "?""#, 1)] {
        let extend = EXTEND.replace("ANSWER", &format!(r#"{{"type": {answer}}}"#));
        let release = "\n    elif request[\"op\"] == \"release\":";
        let edits = [(release, &*extend), ("\"no-subscribe\"", "\"extend\"")];
        replay_on_the_sample(fault.clone(), &edits, code);
    }
}

#[test]
fn a_renewal_that_arrives_during_a_stale_release_is_not_blamed_on_it() {
    if lacks_python() {
        return;
    }
    let release = "        if not mine or not mine.release():";
    let renew = r#"        for it in list(held.values()):
            it.send("PEXPIRE", it.name, str(it.lease_ms))
"#;
    let schedule = json!({"schedule": "stale-handle", "same_process": false});
    replay_with_a_watchdog(schedule, &[(release, &format!("{renew}{release}"))], 0);
}

#[test]
fn a_watchdog_that_one_error_ends_is_a_bug_although_the_next_hold_is_renewed() {
    if !lacks_python() {
        let fault = json!({"fault": "error", "code": "READONLY", "lasts": false});
        assert_eq!(kinds(&replay_at_a_renewal(fault, 1)), ["renewal-stops"]);
    }
}

#[test]
fn a_release_that_deletes_its_own_marker_frees_no_lock() {
    if !lacks_python() {
        let at = json!({"phase": "inner-release", "command": "DEL", "nth": 1, "servers": [0]});
        let edits = [
            ("\n    elif request[\"op\"] == \"acquire\":", REENTRY),
            ("self.owner = ", "self.depth, self.owner = 0, "),
            ("[\"renew\"", "[\"reentrant\", \"renew\""),
        ];
        let result = replay_with_a_watchdog(json!({"fault": "late-reply", "at": at}), &edits, 0);
        assert_eq!(
            (&result["injected"], kinds(&result).is_empty()),
            (&1.into(), false),
            "{result}"
        );
    }
}

#[test]
fn a_heartbeat_beside_the_lock_is_no_renewal() {
    if !lacks_python() {
        let fault = json!({"fault": "delay", "rival_leaves": false});
        let result = replay_at_a_renewal(fault, 0);
        assert!(kinds(&result).contains(&"loss-not-reported"), "{result}");
    }
}

#[test]
fn an_interruption_keeps_the_findings_so_far() {
    let scratch = Scratch::new();
    let mut command = scratch.command("explore --lock broken-two-step --json");
    command.env("LOCKSTORM_RELAY_PROGRESS", "1").stdout(Stdio::piped()).stderr(Stdio::null());
    let mut harness = command.spawn().unwrap();
    let mut lines = BufReader::new(harness.stdout.take().unwrap()).lines().map(Result::unwrap);
    lines.find(|line| line.ends_with(" 1 finding")).unwrap();
    signal(harness.id() as i32, Signal::INT);
    let result: Value = serde_json::from_str(&lines.last().unwrap()).unwrap();
    assert_eq!(harness.wait().unwrap().code(), Some(130));
    assert_eq!((kinds(&result), &result["complete"]), (vec!["expiry-not-atomic"], &false.into()));
    assert!(
        scratch
            .read(&format!("{}/index.html", result["dir"].as_str().unwrap()))
            .contains("SETNX and PEXPIRE")
    );
}

#[test]
fn an_exploration_that_could_try_nothing_is_no_pass() {
    let scratch = Scratch::new();
    let cut = scratch
        .run("explore --lock simple --time-budget 1ms --json")
        .expect_code(3)
        .summaries()
        .remove(0);
    assert_eq!(cut["complete"], false);
    for (flags, cause) in [
        ("--topology cluster", "one server or on independent ones"),
        ("--lease 10ms", "choose from 500ms to 30s"),
        ("--lock redlock --topology standalone", "it runs on independent"),
    ] {
        let refusal = scratch.run(&format!("explore {flags}")).expect_code(2).stderr;
        assert!(refusal.contains(cause), "{refusal}");
    }
}

#[test]
fn a_campaign_passes_a_correct_lock_and_its_report_fails_an_unmet_control() {
    let scratch = Scratch::new();
    let table = "version = 1\n[[explore]]\nlock = \"simple\"\nfixed-lease = true\n";
    scratch.write("night.toml", table);
    let result =
        scratch.run("campaign night.toml --out night --json").expect_code(0).summaries().remove(0);
    assert_eq!(
        (&result["outcome"], &result["complete"]),
        (&"kept".into(), &true.into()),
        "{result}"
    );
    assert!(result["schedules"].as_u64() > Some(30), "{result}");

    let manifest = scratch.read("night/shard-1-of-1.json");
    scratch.write(
        "night/shard-1-of-1.json",
        &manifest.replace("\"title\":", "\"must_find\": \"stuck\", \"title\":"),
    );
    let report = scratch.run("report night --out merged").expect_code(3).prose();
    assert!(report.contains("did not find stuck"), "{report}");

    let lenient = table.replace("[[", "allow-inconclusive = true\n[[");
    scratch.write("night.toml", &format!("{lenient}time-budget = \"1ms\"\n"));
    let report = scratch.run("campaign night.toml --out cut").expect_code(3).prose();
    assert!(report.contains("before it had watched the lock's whole life"), "{report}");

    scratch.write("night.toml", &format!("{table}must-find = \"bugs\"\n"));
    assert!(scratch.run("campaign night.toml").expect_code(2).stderr.contains("line 5: must-find"));
}
