//! Finding out what a driver supports, without a topology for each question.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use crate::support::{Finished, Scratch, lacks_python, redis_server, write_sample_with};

const INIT: &str = r#"    if request["op"] == "init":
"#;

/// Returns the topology of the only run, and how many servers were started.
fn run(edits: &[(&str, &str)]) -> (String, usize) {
    let scratch = Scratch::new();
    write_sample_with(&scratch, edits);
    let redis = redis_server();
    let (server, starts) = (scratch.path().join("server"), scratch.path().join("starts"));
    let script = format!("#!/bin/sh\necho \"$1\" >> {starts:?}\nexec {redis:?} \"$@\"\n");
    fs::write(&server, script).unwrap();
    fs::set_permissions(&server, fs::Permissions::from_mode(0o755)).unwrap();

    let mut command = scratch
        .command("--nemesis none --time-limit 2 --concurrency 4 --rate 100 --hold 20ms --json");
    command.args(["--driver", "python3 driver.py", "--redis-bin"]).arg(server);
    let summaries = Finished::from(command.output().unwrap()).expect_code(0).summaries();
    assert_eq!((summaries.len(), scratch.run_folders().len()), (1, 1));
    let topology = summaries[0]["topology"].as_str().unwrap().to_owned();
    (topology, scratch.read("starts").matches("redis.conf").count())
}

#[test]
fn no_topology_starts_for_what_a_driver_lacks_even_if_it_connects_first() {
    let greets = format!("{INIT}        Lock(request['nodes'][0], '', 0).send('PING')\n");
    if !lacks_python() {
        assert_eq!(run(&[]), ("standalone".to_owned(), 2));
        assert_eq!(run(&[(INIT, &greets)]), ("standalone".to_owned(), 2));
    }
}

#[test]
fn a_refusal_that_the_stand_in_may_have_caused_is_not_believed() {
    let asks_a_sentinel = format!(
        r#"{INIT}        if (request["lock"], request["topology"]) == ("reentrant", "sentinel"):
            node = urlsplit(request["nodes"][0])
            with socket.create_connection((node.hostname, node.port)) as link:
                link.sendall(b"SENTINEL get-master-addr-by-name lockstorm\r\n")
                words = link.recv(999).decode().split()
            if words[0] == "*2":
                request.update(topology="standalone", nodes=[f"redis://{{words[2]}}:{{words[4]}}"])
"#
    );
    if !lacks_python() {
        assert_eq!(run(&[(INIT, &asks_a_sentinel)]), ("sentinel".to_owned(), 7));
    }
}
