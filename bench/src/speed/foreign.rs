//! A peer in another language. One process runs all its heats, so that it stays warm.

use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Stdio};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use procfs::process::Process;

use super::heat::{Course, HEAT, Heat};

/// The JVM goes on compiling Redisson's hot path for about this many heats.
const WARM_UP_HEATS: u32 = 15;

pub(super) struct Foreign(Mutex<(Child, BufReader<ChildStdout>)>);

impl Foreign {
    pub(super) fn redis_py(python: &Path, url: &str) -> Result<Self> {
        Self::start(Command::new(python).args(["-c", include_str!("../../heat.py"), url]))
    }

    /// Returns `None` unless `CLASSPATH` has Redisson.
    pub(super) fn redisson(url: &str) -> Result<Option<Self>> {
        let found = Command::new("javap").arg("org.redisson.Redisson").output();
        if !found.is_ok_and(|output| output.status.success()) {
            return Ok(None);
        }
        let source = concat!(env!("CARGO_MANIFEST_DIR"), "/Heat.java");
        let peer = Self::start(Command::new("java").args([source, url]))?;
        peer.run(Course { tasks: 16, keys: 12, hold: Duration::ZERO }, HEAT * WARM_UP_HEATS)?;
        Ok(Some(peer))
    }

    fn start(command: &mut Command) -> Result<Self> {
        let spawned = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
        let mut child =
            spawned.with_context(|| format!("cannot start {}", command.get_program().display()))?;
        let output = BufReader::new(child.stdout.take().context("the peer has no output")?);
        Ok(Self(Mutex::new((child, output))))
    }

    pub(super) fn run(&self, course: Course, length: Duration) -> Result<Heat> {
        let (child, output) = &mut *self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let process = Process::new(child.id().cast_signed())?;
        let (before, mut line) = (busy_seconds(&process)?, String::new());
        let Course { tasks, keys, hold } = course;
        let input = child.stdin.as_mut().context("the peer has no input")?;
        writeln!(input, "{tasks} {keys} {} {}", hold.as_secs_f64(), length.as_secs_f64())?;
        ensure!(output.read_line(&mut line)? > 0, "a peer ended; its error is above");
        let mut heat: Heat = serde_json::from_str(&line)?;
        heat.client_seconds = busy_seconds(&process)? - before;
        Ok(heat)
    }
}

impl Drop for Foreign {
    fn drop(&mut self) {
        // This closes its input first, which ends it.
        _ = self.0.get_mut().unwrap_or_else(PoisonError::into_inner).0.wait();
    }
}

/// The processor time of a process so far.
pub(super) fn busy_seconds(process: &Process) -> Result<f64> {
    let stat = process.stat()?;
    Ok((stat.utime + stat.stime) as f64 / procfs::ticks_per_second() as f64)
}
