//! `--toxiproxy`, against a real `toxiproxy-server` if one is on the PATH.

use std::net::{Ipv4Addr, TcpStream};
use std::process::{Child, Command, Stdio};

use http_body_util::BodyExt;
use hyper::Request;
use hyper_util::client::legacy::Client;
use hyper_util::rt::TokioExecutor;
use lockstorm_testbed::{eventually, free_port};
use serde_json::{Value, json};

use crate::support::{
    ALL_VALID, Scratch, kill_with_its_janitor, matching, report_skipped, time, verdicts,
};

struct Server(Child, u16);

impl Server {
    async fn start() -> Option<Self> {
        let Ok(program) = which::which("toxiproxy-server") else {
            report_skipped("toxiproxy-server is not on the PATH");
            return None;
        };
        let (mut command, port) = (Command::new(program), free_port(Ipv4Addr::LOCALHOST));
        command.args(["-host", "127.0.0.1", "-port", &port.to_string()]);
        let server =
            Self(command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap(), port);
        eventually("Toxiproxy listens", || TcpStream::connect(("127.0.0.1", port)).is_ok()).await;
        Some(server)
    }

    async fn ask(&self, method: &str, body: String) -> Value {
        let url = format!("http://127.0.0.1:{}/proxies", self.1);
        let request = Request::builder().method(method).uri(url).body(body).unwrap();
        let client = Client::builder(TokioExecutor::new()).build_http();
        let reply = client.request(request).await.unwrap();
        assert!(reply.status().is_success());
        serde_json::from_slice(&reply.into_body().collect().await.unwrap().to_bytes()).unwrap()
    }

    async fn proxies(&self) -> usize {
        self.ask("GET", String::new()).await.as_object().unwrap().len()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}

#[test]
fn a_toxiproxy_that_does_not_answer_is_exit_4() {
    let run = Scratch::new().run(&format!(
        "--nemesis latency --toxiproxy localhost:{}",
        free_port(Ipv4Addr::LOCALHOST)
    ));
    assert!(run.expect_code(4).stderr.contains("start toxiproxy-server"));
}

#[tokio::test]
async fn toxiproxy_delays_and_holds_the_clients_traffic() {
    let Some(server) = Server::start().await else { return };
    let scratch = Scratch::new();
    let flags = format!(
        "--nemesis latency,partition-client --lock reentrant --topology standalone --lease 2 \
         --time-limit 1 --seed 1 --json --toxiproxy http://127.0.0.1:{}",
        server.1
    );
    let summary = &scratch.run(&flags).expect_code(0).summaries()[0];
    assert_eq!((verdicts(summary), summary["toxiproxy"].is_string()), (ALL_VALID, true));
    assert_eq!(server.proxies().await, 0);

    // Our own proxy holds nothing here, so only Toxiproxy can have kept the victim from working.
    let history = scratch.history(summary);
    for fault in ["latency", "partition-client"] {
        let note =
            |edge| matching(&history, "note", &format!("{edge}-{fault}")).next().unwrap().clone();
        let (start, stop) = (note("start"), note("stop"));
        let description = start["value"]["description"].as_str().unwrap();
        let victim = (0..4).find(|index| description.contains(&format!("w{}", index + 1))).unwrap();
        let grants = matching(&history, "ok", "acquire")
            .filter(|grant| grant["process"].as_u64().unwrap() % 4 == victim)
            .map(time)
            .filter(|granted| (time(&start)..time(&stop)).contains(granted));
        let times = Vec::from_iter([time(&start)].into_iter().chain(grants).chain([time(&stop)]));
        assert!(times.windows(2).any(|pair| pair[1] - pair[0] > 1_500_000_000), "{fault}");
    }
}

#[tokio::test]
async fn clean_removes_only_the_proxies_of_dead_runs() {
    let Some(server) = Server::start().await else { return };
    let upstream = format!("127.0.0.1:{}", free_port(Ipv4Addr::LOCALHOST));
    let own = json!({"name": "mine", "listen": "127.0.0.1:0", "upstream": upstream});
    server.ask("POST", own.to_string()).await;
    let (scratch, flag) = (Scratch::new(), format!("--toxiproxy 127.0.0.1:{}", server.1));
    let harness =
        scratch.start(&format!("--nemesis none --lock redlock --time-limit 2m {flag}")).await;
    let clean = async || {
        let mut command = scratch.command(&format!("clean {flag}"));
        command.env("DOCKER_HOST", format!("unix://{}/missing.sock", scratch.path().display()));
        assert!(command.output().unwrap().status.success());
        server.proxies().await
    };
    let while_alive = clean().await;
    kill_with_its_janitor(harness);
    assert_eq!((while_alive, server.proxies().await, clean().await), (21, 21, 1));
}
