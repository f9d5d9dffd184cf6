//! How hard the harness pushes, in how much memory, and what it adds to a latency.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use lockstorm_locks::Client;
use lockstorm_testbed::Server;
use procfs::process::{Process, all_processes};
use serde_json::{Value, json};

use super::heat::HEAT;
use super::{Arguments, Row, middle, rounded};

const SIMPLEST: &str = "--lock reentrant --topology standalone --nemesis none --hold 0";

struct Run {
    summary: Value,
    /// Peak memory in MiB: of the harness itself, and with its workers and servers.
    own: f64,
    whole: f64,
}

fn run(harness: &Path, flags: &str, outcome: &str) -> Result<Run> {
    let out = tempfile::tempdir()?;
    let printed = out.path().join("summary");
    let mut command = Command::new(harness);
    command.args(flags.split(' ')).args(["--backend", "local", "--json", "--out"]).arg(out.path());
    let spawned = command.stdout(std::fs::File::create(&printed)?).stderr(Stdio::null()).spawn();
    let mut child = spawned.with_context(|| format!("cannot start {}", harness.display()))?;
    let (pid, mut peaks) = (child.id().cast_signed(), HashMap::new());
    let (mut family, mut looked) = (Vec::new(), None::<Instant>);
    while child.try_wait()?.is_none() {
        if looked.is_none_or(|when| when.elapsed() > HEAT) {
            let is_ours = |process: &Process| {
                process.pid == pid || process.stat().is_ok_and(|it| it.ppid == pid)
            };
            (family, looked) =
                (all_processes()?.flatten().filter(is_ours).collect(), Some(Instant::now()));
        }
        peaks.extend(family.iter().filter_map(|process| {
            Some((process.pid, process.status().ok()?.vmhwm? as f64 / 1024.0))
        }));
        std::thread::sleep(Duration::from_millis(25));
    }
    let summary: Value = serde_json::from_str(&std::fs::read_to_string(printed)?)
        .with_context(|| format!("lockstorm {flags} gave no summary"))?;
    ensure!(
        summary["outcome"] == outcome,
        "lockstorm {flags} was not {outcome}: {:.2000}",
        summary.to_string()
    );
    Ok(Run { summary, own: peaks.get(&pid).copied().unwrap_or(0.0), whole: peaks.values().sum() })
}

impl Run {
    fn operations_per_second(&self) -> f64 {
        let kinds = self.summary["latency"].as_object().into_iter().flatten();
        kinds.filter_map(|(_, latency)| latency["count"].as_f64()).sum::<f64>()
            / self.summary["duration_s"].as_f64().unwrap_or(f64::NAN)
    }
}

pub(super) fn limits(harness: &Path) -> Result<Vec<Row>> {
    let busy = |seconds: u32| {
        run(
            harness,
            &format!("{SIMPLEST} --concurrency 64 --keys 64 --time-limit {seconds}"),
            "kept",
        )
    };
    let (short, long) = ([busy(5)?, busy(5)?, busy(5)?], busy(50)?);
    let mut rates = short.each_ref().map(Run::operations_per_second);
    let crowd = run(
        harness,
        "--lock reentrant --topology cluster --nemesis partition --concurrency 1000 --keys 64",
        "kept",
    )?;
    let usual = middle(&mut short.each_ref().map(|run| run.own));
    Ok(vec![
        Row::new(
            "harness-rate",
            rates.map(|rate| rate / 20_000.0).into(),
            Some(1.0),
            "20,000 operations a second",
        )
        .with("lockstorm", json!({"operations_per_s": middle(&mut rates).round()})),
        Row::new(
            "harness-clients",
            vec![1024.0 / crowd.whole],
            Some(1.0),
            "1 GiB for 1,000 clients",
        )
        .with("lockstorm", json!({"mib": crowd.whole.round(), "grants": crowd.summary["grants"]})),
        Row::new("harness-memory", vec![1.5 * usual / long.own], Some(1.0), "half as much again")
            .with(
                "lockstorm",
                json!({"mib_in_5_s": rounded(usual), "mib_in_50_s": rounded(long.own)}),
            ),
    ])
}

/// The median of one client's fenced acquires: in this process, behind the driver protocol, and in
/// a run, which adds the proxy and the recorder.
pub(super) async fn overhead(arguments: &Arguments) -> Result<Vec<Row>> {
    let server = Server::start();
    let lock = Client::connect(&server.url()).await?.lock("a").fenced();
    let (mut direct, mut piped, mut recorded) = (Vec::new(), Vec::new(), Vec::new());
    for _ in 0..arguments.rounds {
        let lock = lock.clone();
        let timing = tokio::spawn(async move {
            let (began, mut times) = (Instant::now(), Vec::new());
            while began.elapsed() < HEAT {
                let asked = Instant::now();
                let guard = lock.acquire().await?;
                times.push(asked.elapsed().as_secs_f64() * 1e6);
                guard.release().await?;
            }
            anyhow::Ok(middle(&mut times))
        });
        direct.push(timing.await??);
        piped.push(through_a_worker(&arguments.harness, &server)?);
        // With no contention there is no verdict, but there are latencies.
        let flags = format!("{SIMPLEST} --concurrency 1 --keys 1 --time-limit 1");
        let run = run(&arguments.harness, &flags, "inconclusive")?;
        recorded.push(
            run.summary["latency"]["acquire"]["p50_us"].as_f64().context("no acquire succeeded")?,
        );
    }
    let ratios = direct.iter().zip(&recorded).map(|(direct, recorded)| direct / recorded).collect();
    let stages = [("1 library", direct), ("2 with protocol", piped), ("3 in a run", recorded)];
    let row = Row::new("overhead", ratios, None, "the library alone");
    Ok(vec![stages.into_iter().fold(row, |row, (name, mut times)| {
        row.with(name, json!({"p50_us": middle(&mut times).round()}))
    })])
}

fn through_a_worker(harness: &Path, server: &Server) -> Result<f64> {
    let mut worker =
        Command::new(harness).arg("worker").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
    let (mut input, output) =
        worker.stdin.take().zip(worker.stdout.take()).context("the worker has no pipes")?;
    let mut answers = BufReader::new(output).lines();
    let mut ask = |request: Value| {
        let (line, asked) = (format!("{request}\n"), Instant::now());
        input.write_all(line.as_bytes())?;
        let answer = answers.next().context("the worker ended")??;
        ensure!(answer.contains(r#""type":"ok""#), "the worker answered {answer}");
        Ok(asked.elapsed().as_secs_f64() * 1e6)
    };
    ask(
        json!({"id": 1, "op": "init", "version": 1, "lock": "reentrant", "topology": "standalone", "nodes": [server.url()], "lease_ms": 30_000, "renew": true}),
    )?;
    let (began, mut times) = (Instant::now(), Vec::new());
    while began.elapsed() < HEAT {
        let id = 2 + 2 * times.len();
        times.push(ask(
            json!({"id": id, "op": "acquire", "process": 0, "key": "a", "wait_ms": 1000}),
        )?);
        ask(json!({"id": id + 1, "op": "release", "process": 0, "key": "a"}))?;
    }
    drop(input);
    worker.wait()?;
    Ok(middle(&mut times))
}
