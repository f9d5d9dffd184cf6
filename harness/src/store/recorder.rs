//! Owns the history's clock and the order of its events, and streams them to disk.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use lockstorm_protocol::history::{Event, Header, Note};
use parking_lot::Mutex;
use serde::Serialize;

const TICK: Duration = Duration::from_millis(50);
const SHORTEST_STALL: Duration = Duration::from_millis(200);

pub struct Recorder {
    path: PathBuf,
    origin: Instant,
    sink: Mutex<Sink>,
    observer: OnceLock<Arc<dyn Observer>>,
}

/// Sees each event in the history's order, and may add to it before it is written.
pub trait Observer: Send + Sync {
    fn observe<'a>(&'a self, event: &mut Event<'a>);
}

struct Sink {
    /// It is `None` once closed, or after an error.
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

    /// Only whole lines reach the buffer, so a killed harness leaves whole lines on disk.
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
    pub fn create(path: &Path, header: &Header) -> Result<Arc<Self>> {
        let file =
            File::create_new(path).with_context(|| format!("cannot create {}", path.display()))?;
        let mut sink = Sink {
            file: Some(BufWriter::with_capacity(1 << 16, file)),
            line: Vec::new(),
            error: None,
        };
        sink.write(header);
        let (sink, observer) = (Mutex::new(sink), OnceLock::new());
        Ok(Arc::new(Self { path: path.to_owned(), origin: Instant::now(), sink, observer }))
    }

    pub fn show_to(&self, observer: Arc<dyn Observer>) {
        _ = self.observer.set(observer);
    }

    pub fn origin(&self) -> Instant {
        self.origin
    }

    pub fn now(&self) -> u64 {
        self.time_of(Instant::now())
    }

    pub fn time_of(&self, moment: Instant) -> u64 {
        moment.saturating_duration_since(self.origin).as_nanos() as u64
    }

    /// Stamps and writes an event under one lock, so the file is in order of time. Returns the time.
    pub fn record<'a>(&'a self, mut event: Event<'a>) -> u64 {
        let mut sink = self.sink.lock();
        event.time = self.now();
        if let Some(observer) = self.observer.get() {
            observer.observe(&mut event);
        }
        sink.write(&event);
        event.time
    }

    pub fn note(&self, note: &Note) {
        self.record(Event::harness_note(note));
        if matches!(note, Note::End) {
            self.seal();
        }
    }

    /// Flushes at short intervals, and notes when the harness itself was kept from running.
    pub async fn flush_and_note_stalls(self: Arc<Self>) -> Result<()> {
        loop {
            let before = Instant::now();
            tokio::time::sleep(TICK).await;
            let late = before.elapsed().saturating_sub(TICK);
            if late >= SHORTEST_STALL {
                self.note(&Note::Stall { duration: late.as_nanos() as u64 });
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
