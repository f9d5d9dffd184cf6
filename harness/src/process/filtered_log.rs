//! A driver's standard error, on its way to the log with the secrets hidden.

use std::fs::File;
use std::io::{self, ErrorKind, PipeReader, Read, Write};
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;

use crate::secrets;

const IDLE_PERIOD: Duration = Duration::from_millis(10);
/// One read of this size empties a pipe.
const PIPE_SIZE: usize = 1 << 16;

static FILTERS: Mutex<Vec<(PathBuf, Weak<Mutex<Filter>>)>> = Mutex::new(Vec::new());

struct Filter {
    pipe: PipeReader,
    file: File,
    /// These bytes may be the start of a secret.
    held: Vec<u8>,
}

/// Returns the end to write to. A thread copies from it until every writer has gone.
pub(super) fn start(log: &Path, file: File) -> io::Result<OwnedFd> {
    let (pipe, writer) = io::pipe()?;
    rustix::io::ioctl_fionbio(&pipe, true)?;
    let filter = Arc::new(Mutex::new(Filter { pipe, file, held: Vec::new() }));
    let mut filters = FILTERS.lock();
    filters.retain(|(_, filter)| filter.strong_count() > 0);
    filters.push((log.to_owned(), Arc::downgrade(&filter)));
    std::thread::Builder::new().spawn(move || {
        loop {
            let copied = filter.lock().copy();
            match copied {
                Ok(1..) => {}
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) if error.kind() == ErrorKind::WouldBlock => {
                    std::thread::sleep(IDLE_PERIOD)
                }
                Ok(0) | Err(_) => break,
            }
        }
    })?;
    Ok(writer.into())
}

/// Brings `log` up to date, so that a driver's last words are there when they are quoted.
pub(super) fn catch_up(log: &Path) {
    let filters = FILTERS.lock();
    for filter in filters.iter().filter(|(path, _)| path == log).filter_map(|it| it.1.upgrade()) {
        _ = filter.lock().copy();
    }
}

impl Filter {
    /// Returns how many bytes were read, which is none at the end.
    fn copy(&mut self) -> io::Result<usize> {
        let mut chunk = [0; PIPE_SIZE];
        let size = self.pipe.read(&mut chunk)?;
        self.held.extend(&chunk[..size]);
        let (shown, done) = secrets::hide_in_stream(&self.held, size == 0);
        self.held.drain(..done);
        self.file.write_all(&shown).map(|()| size)
    }
}
