//! Memory follows the keys and not the events, and time follows the events.
#![cfg(target_os = "linux")]
#![allow(clippy::unwrap_used)]

use std::io::{BufReader, Write};
use std::time::{Duration, Instant};

use lockstorm_checkers::{Property, Report, check};

const HEADER: &str = r#"{"format":"lockstorm-history","version":1,"params":{"lease":6000000000,"liveness_bound":2000000000}}"#;

/// Streams what `write` makes of each number below `count`, so that the text takes no memory.
fn check_stream(count: u64, write: impl Fn(u64) -> String + Send) -> Report {
    let (reader, mut writer) = std::io::pipe().unwrap();
    std::thread::scope(|scope| {
        scope.spawn(move || {
            writeln!(writer, "{HEADER}").unwrap();
            (0..count).for_each(|index| writer.write_all(write(index).as_bytes()).unwrap());
        });
        check(BufReader::new(reader)).unwrap()
    })
}

fn line(time: u64, process: u64, kind: &str, f: &str, rest: &str) -> String {
    format!("{{\"time\":{time},\"process\":{process},\"type\":\"{kind}\",\"f\":\"{f}\",{rest}}}\n")
}

fn turn(time: u64, process: u64, fields: &str) -> String {
    let steps =
        [("invoke", "acquire"), ("ok", "acquire"), ("invoke", "release"), ("ok", "release")];
    (time..).zip(steps).map(|(time, (kind, f))| line(time, process, kind, f, fields)).collect()
}

/// In bytes.
fn peak_memory() -> u64 {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
    1024 * peak.trim_end_matches("kB").trim().parse::<u64>().unwrap()
}

fn waiters_that_share_a_key(count: u64) -> Duration {
    let began = Instant::now();
    let report = check_stream(2 * count, |index| {
        let process = index % count;
        let keys = format!(r#""keys":["shared","{process}"]"#);
        let steps = [("ok", "acquire"), ("invoke", "release"), ("ok", "release")];
        match index < count {
            true => line(index, process, "invoke", "acquire", &keys),
            false => (3 * index..)
                .zip(steps)
                .map(|(time, (kind, f))| line(time, process, kind, f, &keys))
                .collect(),
        }
    });
    assert_eq!(report.grants, 2 * count);
    began.elapsed()
}

/// These are one test, since they would otherwise share a process and its peak.
#[test]
fn long_histories_are_cheap() {
    let (before, count) = (peak_memory(), 200_000);
    let report =
        check_stream(count, |index| turn(index * 10_000_000, index, r#""key":"a","token":1"#));
    assert_eq!(report.properties[&Property::Fencing].violations, count - 1);
    assert!(peak_memory() - before < 4 << 20, "violations took {} bytes", peak_memory() - before);

    let before = peak_memory();
    let report = check_stream(count, |index| {
        turn(index * 10, 0, &format!(r#""key":"key-{index}","token":1"#))
    });
    let each = (peak_memory() - before) / report.grants;
    assert!(each < 300, "a key at rest took {each} bytes");

    // In quadratic time, this takes minutes.
    assert!(waiters_that_share_a_key(20_000) < Duration::from_secs(20));
}
