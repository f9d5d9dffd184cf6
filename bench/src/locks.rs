//! Lock histories of 200 clients, with 1% unknown outcomes.

use std::fs::File;
use std::io::{BufRead, BufReader, BufWriter};
use std::time::Duration;

use anyhow::{Result, ensure};
use lockstorm_checkers::{Property, Verdict, check};
use porcupine_rs::{CheckResult, check_operations_timeout};
use procfs::process::Process;
use tempfile::NamedTempFile;

use crate::synthetic::{self, Recipe};
use crate::{median, peer, target, timed};

const CLIENTS: u64 = 200;
const PASSES: usize = 3;
/// By then the peer has taken some gigabytes.
const PEER_LIMIT: Duration = Duration::from_secs(10);

fn time_check(history: impl BufRead, Recipe { invalid, .. }: Recipe) -> Result<Duration> {
    let (report, time) = timed(|| check(history));
    let properties = report?.properties;
    let is_right = match invalid {
        true => properties[&Property::Exclusion].violations == 1,
        false => properties.values().all(|finding| finding.verdict == Verdict::Valid),
    };
    ensure!(is_right, "wrong verdicts: {properties:?}");
    Ok(time)
}

fn name(invalid: bool) -> &'static str {
    if invalid { "invalid" } else { "valid" }
}

pub fn scale() -> Result<bool> {
    let mut met = true;
    for invalid in [false, true] {
        let mut files = Vec::new();
        for events in [1_000_000, 10_000_000] {
            let (recipe, file) =
                (Recipe { clients: CLIENTS, events, invalid }, NamedTempFile::new()?);
            synthetic::write(recipe, BufWriter::new(&file))?;
            files.push((recipe, file));
        }
        let mut times = [Vec::new(), Vec::new()];
        for index in [0, 1].repeat(PASSES) {
            let (recipe, file) = &files[index];
            let history = BufReader::with_capacity(1 << 16, File::open(file)?);
            times[index].push(time_check(history, *recipe)?);
        }
        let [small, large] = times.map(|times| median(times).as_secs_f64());
        let (name, rate, growth) = (name(invalid), 10.0 / large, large / small);
        met &=
            target(rate >= 1.0, format!("10 million events, {name}: {rate:.2} million a second"));
        met &= target(growth <= 12.0, format!("that is {growth:.1} times as long as 1 million"));
    }
    let peak = Process::myself()?.status()?.vmhwm.unwrap_or(u64::MAX) / 1024;
    Ok(met & target(peak < 256, format!("peak memory: {peak} MiB")))
}

pub fn against_peer() -> Result<bool> {
    let mut met = true;
    for (clients, events) in [(5, 600), (CLIENTS, 30_000)] {
        for invalid in [false, true] {
            let (recipe, mut text) = (Recipe { clients, events, invalid }, Vec::new());
            synthetic::write(recipe, &mut text)?;
            let passes = (0..PASSES).map(|_| time_check(text.as_slice(), recipe));
            let ours = median(passes.collect::<Result<_>>()?);
            let history = peer::lock_history(recipe);
            let (result, theirs) = timed(|| check_operations_timeout(&history, PEER_LIMIT));
            let wrong = if invalid { CheckResult::Ok } else { CheckResult::Illegal };
            ensure!(result != wrong, "porcupine-rs disagrees on a history of {clients} clients");
            let (theirs, ending) = match result {
                CheckResult::Unknown => (PEER_LIMIT, "gave up after"),
                _ => (theirs, "agreed in"),
            };
            let ratio = theirs.div_duration_f64(ours);
            let line = format!(
                "{} operations, {clients} clients, {}: {ours:.1?}; porcupine-rs {ending} {theirs:.1?}, {ratio:.0} times that",
                history.len(),
                name(invalid)
            );
            // The small case shows that both were given the same question.
            match clients {
                CLIENTS => met &= target(ratio >= 100.0, line),
                _ => println!("       {line}"),
            }
        }
    }
    Ok(met)
}
