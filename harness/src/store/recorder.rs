//! Owns the history's clock and the order of its events, and streams them to disk.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Note;
use crate::scenario::{PERMITS, STALENESS, Scenario, WorkloadKind};
use crate::worker::protocol::{Introduction, LIVENESS_BOUND, Share};

const TICK: Duration = Duration::from_millis(50);
const SHORTEST_STALL: Duration = Duration::from_millis(200);

/// A value for each key of an operation: written `key` and `token` for one, and `keys` and
/// `tokens` for several, in histories and in the driver protocol alike.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Keyed {
    #[serde(skip_serializing_if = "Option::is_none")]
    key: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    keys: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    token: Option<u64>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    tokens: Vec<u64>,
}

impl Keyed {
    pub fn new(keys: &[String], tokens: &[u64]) -> Self {
        let ((key, keys), (token, tokens)) = (one_or_many(keys), one_or_many(tokens));
        Self { key, keys, token, tokens }
    }

    pub fn keys(&self) -> Vec<String> {
        self.key.iter().chain(&self.keys).cloned().collect()
    }

    pub fn tokens(&self) -> Vec<u64> {
        self.token.iter().chain(&self.tokens).copied().collect()
    }
}

fn one_or_many<T: Clone>(items: &[T]) -> (Option<T>, Vec<T>) {
    match items {
        [one] => (Some(one.clone()), Vec::new()),
        many => (None, many.to_vec()),
    }
}

/// An event, less its time and process. Durations and times are nanoseconds.
#[derive(Default, Serialize)]
pub struct Event<'a> {
    #[serde(rename = "type")]
    pub kind: &'a str,
    pub f: &'a str,
    #[serde(flatten)]
    pub keyed: Keyed,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub wait: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub due: Option<u64>,
    #[serde(flatten)]
    pub share: Share,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub valid_until: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub value: Option<Value>,
}

#[derive(Serialize)]
struct Line<'a, P> {
    time: u64,
    process: P,
    #[serde(flatten)]
    event: &'a Event<'a>,
}

pub struct Recorder {
    path: PathBuf,
    origin: Instant,
    sink: Mutex<Sink>,
}

struct Sink {
    /// `None` once closed, or after an error.
    file: Option<BufWriter<File>>,
    line: Vec<u8>,
    error: Option<io::Error>,
}

impl Sink {
    fn attempt(
        &mut self,
        action: impl FnOnce(&mut BufWriter<File>, &mut Vec<u8>) -> io::Result<()>,
    ) {
        if let Some(Err(error)) = self.file.as_mut().map(|file| action(file, &mut self.line)) {
            (self.file, self.error) = (None, Some(error));
        }
    }

    /// Whole lines only reach the buffer, so a killed harness leaves whole lines on disk.
    fn write(&mut self, value: &impl Serialize) {
        self.attempt(|file, line| {
            line.clear();
            serde_json::to_writer(&mut *line, value)?;
            line.push(b'\n');
            file.write_all(line)
        });
    }
}

impl Recorder {
    pub fn create(path: &Path, scenario: &Scenario, driver: &Introduction) -> Result<Arc<Self>> {
        let file =
            File::create_new(path).with_context(|| format!("cannot create {}", path.display()))?;
        let mut sink = Sink {
            file: Some(BufWriter::with_capacity(1 << 16, file)),
            line: Vec::new(),
            error: None,
        };
        let mut header = json!({
            "format": "lockstorm-history",
            "version": 1,
            "model": scenario.workload,
            "params": {
                "lease": scenario.knobs.lease.as_nanos() as u64,
                "renew": !scenario.knobs.fixed_lease,
                "liveness_bound": LIVENESS_BOUND.as_nanos() as u64,
                "waiter_timeout": driver.waiter_timeout().as_nanos() as u64,
                "faults": scenario.nemeses,
            },
            "capabilities": driver.capabilities,
            "requires": [],
        });
        if scenario.workload.has_permits() {
            header["params"]["permits"] = PERMITS.into();
        } else if scenario.workload == WorkloadKind::CachedMap {
            header["params"]["staleness"] = (STALENESS.as_nanos() as u64).into();
        }
        sink.write(&header);
        Ok(Arc::new(Self { path: path.to_owned(), origin: Instant::now(), sink: Mutex::new(sink) }))
    }

    pub fn now(&self) -> u64 {
        self.time_of(Instant::now())
    }

    pub fn time_of(&self, moment: Instant) -> u64 {
        moment.saturating_duration_since(self.origin).as_nanos() as u64
    }

    /// Stamps and writes an event under one lock, so the file is in order of time. Returns the time.
    pub fn record(&self, process: impl Serialize, event: &Event<'_>) -> u64 {
        let mut sink = self.sink.lock();
        let time = self.now();
        sink.write(&Line { time, process, event });
        time
    }

    pub fn note(&self, note: &Note<'_>) {
        let (f, value) = note.parts();
        self.record("nemesis", &Event { kind: "note", f: &f, value, ..Event::default() });
        if matches!(note, Note::End) {
            self.seal();
        }
    }

    /// Flushes at short intervals, and notes when the harness itself was kept from running.
    pub async fn keep_time(self: Arc<Self>) -> Result<()> {
        loop {
            let before = Instant::now();
            tokio::time::sleep(TICK).await;
            let late = before.elapsed().saturating_sub(TICK);
            if late >= SHORTEST_STALL {
                self.note(&Note::Stall { nanos: late.as_nanos() as u64 });
            }
            self.sink.lock().attempt(|file, _| file.flush());
            self.take_error()?;
        }
    }

    /// Later events are dropped.
    pub fn close(&self) -> Result<()> {
        self.seal();
        self.take_error()
    }

    fn seal(&self) {
        let mut sink = self.sink.lock();
        sink.attempt(|file, _| file.flush());
        sink.file = None;
    }

    fn take_error(&self) -> Result<()> {
        let error = self.sink.lock().error.take();
        error.map_or(Ok(()), Err).with_context(|| format!("cannot write {}", self.path.display()))
    }
}
