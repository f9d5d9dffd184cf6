//! What the proxy reads from the workers' connections, and what a run makes of it.

use serde_json::{Value, json};

use crate::support::{Scratch, matching};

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
    crate::support::Finished::from(output.unwrap()).summaries().remove(0)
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
    for (what, f) in [("--lock reentrant", "acquire"), ("--workload map", "write")] {
        let scratch = Scratch::new();
        let flags = format!("--nemesis none {what} --topology cluster --rate 100 --time-limit 2");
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
