//! What the proxy reads from the workers' connections, and what a run makes of it.

use std::fs;

use regex::Regex;
use serde_json::{Value, json};

use crate::support::{Finished, Scratch, json_lines, matching};

/// A lock in one worker. `stored` is Python for the key that it sets in Redis, or `None`.
fn driver(stored: &str) -> String {
    format!(
        r#"
import hashlib, json, socket, sys
held = set()
for line in sys.stdin:
    request = json.loads(line)
    op, key, answer = request["op"], request.get("key", ""), {{"type": "ok"}}
    if op == "init":
        host, port = request["nodes"][0].removeprefix("redis://").split(":")
        redis = socket.create_connection((host, int(port))).makefile("rw")
        def ask(command):
            redis.write(command + "\n")
            redis.flush()
            redis.readline()
        ask("AUTH user hunter2")
        answer["capabilities"] = []
    elif op == "acquire" and key in held:
        answer = {{"type": "fail", "error": "busy"}}
    elif op in ("acquire", "release"):
        held ^= {{key}}
        if stored := {stored}:
            ask("hello 2 auth user hunter2")
            ask(f"SET {{stored}} 1" if op == "acquire" else f"DEL {{stored}}")
            ask("WAIT 0 1")
    print(json.dumps({{"id": request["id"], **answer}}), flush=True)
"#
    )
}

fn run_driver(scratch: &Scratch, stored: &str, flags: &str) -> Value {
    scratch.write("driver.py", &driver(stored));
    let flags = format!(
        "--nemesis none --lock reentrant --topology standalone --workers 1 --concurrency 2 \
         --rate 100 --time-limit 1 --json {flags}"
    );
    let output = scratch.command(&flags).args(["--driver", "python3 driver.py"]).output();
    Finished::from(output.unwrap()).summaries().remove(0)
}

#[test]
fn a_grant_has_its_servers_unless_nobody_can_tell() {
    for (stored, expected) in [
        ("'lock' + key + 'x'", json!(["n1"])),
        ("None", json!([])),
        ("hashlib.md5(key.encode()).hexdigest()", Value::Null),
    ] {
        let scratch = Scratch::new();
        let history = scratch.history(&run_driver(&scratch, stored, ""));
        let mut servers =
            Vec::from_iter(matching(&history, "ok", "acquire").map(|it| &it["servers"]));
        servers.dedup();
        assert_eq!(servers, [&expected], "{stored}");
    }
}

#[test]
fn on_a_cluster_every_operation_names_the_primary_of_its_key() {
    // With one client to a worker, no read from a replica falls within another client's write.
    let map = "--workload map --concurrency 4 --workers 4";
    for (what, f) in [("--lock reentrant", "acquire"), (map, "write")] {
        let scratch = Scratch::new();
        let flags = format!("--nemesis none {what} --topology cluster --rate 200 --time-limit 2");
        let summary = &scratch.run(&format!("{flags} --json")).expect_code(0).summaries()[0];
        let history = scratch.history(summary);
        let roles = Vec::from_iter(matching(&history, "note", "role").map(|it| &it["value"]));
        assert!(matching(&history, "ok", f).count() > 0);
        for event in matching(&history, "ok", f) {
            let tag = json!(event["key"].as_str().unwrap().trim_start_matches('{')[..1]);
            let stores = |role: &&&Value| role["keys"].as_array().unwrap().contains(&tag);
            let primary = roles.iter().filter(stores).find(|it| it["role"] == "primary").unwrap();
            assert_eq!(event["servers"], json!([primary["node"]]), "{event}");
        }
    }
}

fn stored(scratch: &Scratch, summary: &Value, name: &str) -> String {
    scratch.read(&format!("{}/{name}", summary["dir"].as_str().unwrap()))
}

/// The steps under the first violation, each on one line and without its number and time.
fn steps(text: &str) -> Vec<String> {
    let start = Regex::new(r"^ +\d+\. +[\d.]+ n?s  ").unwrap();
    let lines = text.lines().skip_while(|line| !start.is_match(line));
    let mut steps = Vec::<String>::new();
    for line in lines.take_while(|line| line.starts_with("    ")) {
        assert!(line.chars().count() <= 80, "{line}");
        match start.find(line) {
            Some(lead) => steps.push(line[lead.end()..].to_owned()),
            None => *steps.last_mut().unwrap() += &format!(" {}", line.trim()),
        }
    }
    steps
}

#[track_caller]
fn assert_steps(text: &str, patterns: &[&str]) {
    let all = steps(text);
    let mut steps = all.iter();
    for pattern in patterns {
        let pattern = Regex::new(pattern).unwrap();
        assert!(steps.any(|step| pattern.is_match(step)), "no {pattern} in its turn in:\n{text}");
    }
    assert!(all.len() <= 10, "{text}");
}

#[test]
fn a_trace_has_every_command_and_no_password() {
    let scratch = Scratch::new();
    let summary = run_driver(&scratch, "key", "--trace");
    let text = stored(&scratch, &summary, "commands.jsonl");
    assert!(!text.contains("hunter2") && text.contains(r#"["hello","(hidden)"]"#));
    let lines = json_lines(&text);
    assert_eq!([&lines[0]["complete"], &lines[0]["wait"]], [true, true]);
    humantime::parse_rfc3339(lines[0]["origin"].as_str().unwrap()).unwrap();
    let sets = lines.iter().filter(|it| it["command"][0] == "SET" && it["reply"] == "OK");
    let sets = sets.filter(|it| !it["command"].to_string().contains("fresh-"));
    assert_eq!(sets.count(), matching(&scratch.history(&summary), "ok", "acquire").count());

    let untraced = run_driver(&scratch, "key", "");
    assert_eq!(stored(&scratch, &untraced, "commands.jsonl").lines().count(), 1);
}

#[test]
fn a_blind_delete_is_there_to_see() {
    let scratch = Scratch::new();
    let flags = "--nemesis pause-client --lock broken-blind-delete --lease 4 --time-limit 4 \
                 --concurrency 8 --keys 2 --rate 100 --seed 1";
    let text = scratch.run(flags).expect_code(1).stdout;
    let grant = r"^client [0-7] to n1: SET [ab] \S+ NX PX 4000 -> OK$";
    let delete =
        r"^(client [0-7]|worker w[1-4]) to n1: DEL [ab] -> 1, (while|about when) client [0-7] ";
    assert_steps(&text, &[grant, delete, grant]);
    assert_eq!(steps(&scratch.run("check results").stdout), steps(&text));

    let folder = &scratch.run_folders()[0];
    let page = fs::read_to_string(folder.join("report.html")).unwrap();
    assert!(page.contains("step by step") && page.contains(" to n1: DEL "));

    // Whatever the file has stays text, and one that is unusable costs only the commands.
    let (path, hostile) = (folder.join("commands.jsonl"), r#""NX\u001b<b>""#);
    let commands = fs::read_to_string(&path).unwrap();
    fs::write(&path, commands.replace("\"NX\"", hostile)).unwrap();
    fs::remove_file(folder.join("report.html")).unwrap();
    assert!(scratch.run("check results").stdout.contains("NX\u{fffd}<b>"));
    scratch.run("report results").expect_code(1);
    let page = fs::read_to_string(folder.join("report.html")).unwrap();
    assert!(page.contains("NX\u{fffd}&lt;b&gt;") && !page.contains("<b>"));
    for (spoilt, cause) in [
        (commands.replacen("\"version\":1", "\"version\":2", 1), "upgrade"),
        (commands + "{", "format"),
    ] {
        fs::write(&path, spoilt).unwrap();
        let text = scratch.run("check results").expect_code(1).stdout;
        assert!(text.contains("commands.jsonl is unusable") && text.contains(cause), "{text}");
        assert!(text.contains("on n1 held key"), "{text}");
    }
}

#[test]
fn a_failover_shows_as_grants_by_two_servers_with_the_promotion_between() {
    let flags = "--nemesis pause-server --lock reentrant --topology sentinel --lease 30s \
                 --time-limit 5 --rate 100 --seed 2 --expect safe";
    assert_steps(
        &Scratch::new().run(flags).expect_code(1).stdout,
        &[
            r#"^client \d+ to n1: EVAL\w* ".*redis.call"#,
            r#"on n1 held key "\w""#,
            r"^n[23] was promoted between [\d.]+ s and [\d.]+ s$",
            r"^client \d+ to n[23]: EVAL\w* \(the script of step",
            r#"on n[23] held key "\w""#,
        ],
    );
}

#[test]
fn a_leak_shows_the_command_whose_reply_was_lost() {
    let flags = "--nemesis drop-reply --lock broken-two-step --lease 2 --time-limit 4 \
                 --concurrency 8 --keys 2 --rate 100 --seed 1";
    let text = Scratch::new().run(flags).expect_code(1).stdout;
    assert_steps(&text, &[r"to n1: SETNX [ab] \S+ -> 1, but that reply was dropped$"]);
}
