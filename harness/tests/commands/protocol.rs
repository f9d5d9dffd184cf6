//! `lockstorm worker` against the driver protocol, with a real Redis behind it.

use std::process::Stdio;

use lockstorm_testbed::{Server, eventually, soon};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::process::{Child, ChildStdout, Command};

struct Worker {
    child: Child,
    output: Lines<BufReader<ChildStdout>>,
}

impl Worker {
    async fn start(server: &Server, lock: &str, lease_ms: u64) -> (Self, Value) {
        let mut command = Command::new(env!("CARGO_BIN_EXE_lockstorm"));
        let mut child = command
            .arg("worker")
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .kill_on_drop(true)
            .spawn()
            .unwrap();
        let output = BufReader::new(child.stdout.take().unwrap()).lines();
        let mut worker = Self { child, output };
        let init = json!({"id": 1, "op": "init", "version": 1, "lock": lock, "topology": "standalone",
            "nodes": [server.url()], "lease_ms": lease_ms, "renew": true, "options": {}});
        let answer = worker.call(init).await;
        (worker, answer)
    }

    async fn send(&mut self, request: Value) {
        self.child
            .stdin
            .as_mut()
            .unwrap()
            .write_all(format!("{request}\n").as_bytes())
            .await
            .unwrap();
    }

    async fn next(&mut self) -> Value {
        serde_json::from_str(&soon(self.output.next_line()).await.unwrap().unwrap()).unwrap()
    }

    async fn call(&mut self, request: Value) -> Value {
        self.send(request).await;
        self.next().await
    }
}

fn acquire(id: u64, process: u64, wait_ms: u64) -> Value {
    json!({"id": id, "op": "acquire", "process": process, "key": "a", "wait_ms": wait_ms})
}

fn release(id: u64, process: u64) -> Value {
    json!({"id": id, "op": "release", "process": process, "key": "a"})
}

fn failure(id: u64, error: &str) -> Value {
    json!({"id": id, "type": "fail", "error": error})
}

#[tokio::test]
async fn every_request_gets_one_completion() {
    let server = Server::start();
    let (mut worker, hello) = Worker::start(&server, "reentrant", 600_000).await;
    assert_eq!(
        hello["capabilities"],
        json!(["reentrant", "tokens", "deadline", "renew", "cancel", "replica-acks"])
    );

    for id in [2, 3] {
        let grant = worker.call(acquire(id, 0, 0)).await;
        assert_eq!(
            (&grant["id"], &grant["type"], &grant["token"]),
            (&json!(id), &json!("ok"), &json!(1))
        );
        assert!((500_000..600_000).contains(&grant["valid_ms"].as_u64().unwrap()));
    }
    assert_eq!(server.ask::<Vec<u32>>("HVALS a"), [2]);
    assert_eq!(worker.call(acquire(4, 1, 0)).await, failure(4, "busy"));
    assert_eq!(worker.call(release(5, 1)).await, failure(5, "not-owner"));
    assert_eq!(worker.call(json!({"id": 6, "op": "dance"})).await, failure(6, "unsupported"));

    worker.send(acquire(7, 1, 600_000)).await;
    assert_eq!(
        worker.call(json!({"id": 8, "op": "cancel", "target": 7})).await,
        json!({"id": 8, "type": "ok"})
    );
    assert_eq!(worker.next().await, failure(7, "cancelled"));

    for id in [9, 10] {
        assert_eq!(worker.call(release(id, 0)).await, json!({"id": id, "type": "ok"}));
    }
    assert_eq!(worker.call(acquire(11, 0, 0)).await["token"], 2);
    assert_eq!(worker.call(json!({"id": 12, "op": "retire", "process": 0})).await["type"], "ok");
    eventually("the retired process lets go", || server.lock_keys().is_empty()).await;

    assert_eq!(worker.call(acquire(13, 1, 0)).await["token"], 3);
    assert!(soon(worker.child.wait()).await.unwrap().success(), "it exits at the end of input");
    assert_eq!(server.lock_keys(), [""; 0]);
}

#[tokio::test]
async fn notes_cite_the_outermost_acquire() {
    let server = Server::start();
    let (mut worker, _) = Worker::start(&server, "fair", 3000).await;
    let grant = worker.call(acquire(2, 0, 0)).await;
    let renewal = worker.next().await;
    assert_eq!((&renewal["id"], &renewal["f"]), (&json!(2), &json!("renew")));
    assert!(renewal["valid_ms"].as_u64() > grant["valid_ms"].as_u64());

    server.run("DEL a");
    while worker.next().await != json!({"id": 2, "type": "note", "f": "lost"}) {}
    assert_eq!(worker.call(release(3, 0)).await, failure(3, "not-owner"));
}

#[tokio::test]
async fn a_lock_that_it_lacks_is_unsupported() {
    let server = Server::start();
    for lock in ["spin", "redlock"] {
        assert_eq!(Worker::start(&server, lock, 3000).await.1, failure(1, "unsupported"));
    }
}
