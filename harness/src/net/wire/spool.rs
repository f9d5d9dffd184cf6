//! Holds a run's commands on disk until its violations are known.
//!
//! The files have no names, so they go with the harness however it ends.

use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Seek, Write};
use std::path::{Path, PathBuf};

const SEGMENT_SIZE: u64 = 8 << 20;
const MOST_SEGMENTS: usize = 32;
const NEVER: u64 = u64::MAX;

/// One command. Times are on the history's clock, and the words and the reply are frames' items.
#[derive(Debug, Default, PartialEq)]
pub struct Record<Bytes> {
    pub sent: u64,
    pub answered: Option<u64>,
    pub worker: Option<usize>,
    pub node: usize,
    pub failed: bool,
    pub dropped: bool,
    pub command: Bytes,
    pub reply: Bytes,
}

struct Segment {
    file: BufWriter<File>,
    size: u64,
    is_pinned: bool,
}

pub struct Spool {
    folder: PathBuf,
    segment_size: u64,
    segments: Vec<Segment>,
    /// How many of the coming segments are to be pinned.
    pins_owed: usize,
    has_failed: bool,
}

impl Spool {
    /// Unless it `keeps_all`, it drops the oldest commands that are not pinned when it is full.
    pub fn new(folder: &Path, keeps_all: bool) -> Self {
        let (folder, segment_size) =
            (folder.to_owned(), if keeps_all { NEVER } else { SEGMENT_SIZE });
        Self { folder, segment_size, segments: Vec::new(), pins_owed: 1, has_failed: false }
    }

    /// The commands only illustrate, so a disk that is full ends the spool and not the run.
    pub fn write(&mut self, record: &Record<&[u8]>) {
        if !self.has_failed && self.try_write(record).is_err() {
            self.has_failed = true;
            self.segments.pop();
        }
    }

    pub fn has_failed(&self) -> bool {
        self.has_failed
    }

    fn try_write(&mut self, record: &Record<&[u8]>) -> io::Result<()> {
        if self.segments.last().is_none_or(|last| last.size >= self.segment_size) {
            self.begin_segment()?;
        }
        let Some(Segment { file, size, .. }) = self.segments.last_mut() else { return Ok(()) };
        let numbers = [
            record.sent,
            record.answered.unwrap_or(NEVER),
            record.worker.map_or(NEVER, |worker| worker as u64),
            (record.node as u64) << 2 | u64::from(record.failed) << 1 | u64::from(record.dropped),
            record.command.len() as u64,
            record.reply.len() as u64,
        ];
        for part in [numbers.map(u64::to_ne_bytes).as_flattened(), record.command, record.reply] {
            file.write_all(part)?;
            *size += part.len() as u64;
        }
        Ok(())
    }

    fn begin_segment(&mut self) -> io::Result<()> {
        if let Some(last) = self.segments.last_mut() {
            last.file.flush()?;
        }
        let oldest = self.segments.iter().position(|segment| !segment.is_pinned);
        if let Some(oldest) = oldest.filter(|_| self.segments.len() >= MOST_SEGMENTS) {
            self.segments.remove(oldest);
        }
        let file = BufWriter::with_capacity(1 << 16, tempfile::tempfile_in(&self.folder)?);
        self.segments.push(Segment { file, size: 0, is_pinned: self.pins_owed > 0 });
        self.pins_owed = self.pins_owed.saturating_sub(1);
        Ok(())
    }

    /// Keeps the commands around this moment to the end, while half of the spool is free for that.
    pub fn pin(&mut self) {
        if self.segments.iter().filter(|it| it.is_pinned).count() + 3 <= MOST_SEGMENTS / 2 {
            self.segments.iter_mut().rev().take(2).for_each(|segment| segment.is_pinned = true);
            self.pins_owed = 1;
        }
    }

    /// Returns the records in the order in which they were written.
    pub fn read(self) -> impl Iterator<Item = io::Result<Record<Vec<u8>>>> {
        self.segments.into_iter().flat_map(|Segment { file, .. }| {
            let file = file.into_inner().map_err(io::IntoInnerError::into_error);
            let opened = file.and_then(|mut file| file.rewind().map(|()| BufReader::new(file)));
            let (mut input, error) = match opened {
                Ok(input) => (Some(input), None),
                Err(error) => (None, Some(Err(error))),
            };
            std::iter::from_fn(move || read_record(input.as_mut()?).transpose()).chain(error)
        })
    }
}

fn read_record(input: &mut BufReader<File>) -> io::Result<Option<Record<Vec<u8>>>> {
    if input.fill_buf()?.is_empty() {
        return Ok(None);
    }
    let mut numbers = [[0; 8]; 6];
    input.read_exact(numbers.as_flattened_mut())?;
    let [sent, answered, worker, flags, command, reply] = numbers.map(u64::from_ne_bytes);
    let mut bytes = |length| {
        let mut bytes = vec![0; length as usize];
        input.read_exact(&mut bytes).map(|()| bytes)
    };
    Ok(Some(Record {
        sent,
        answered: (answered != NEVER).then_some(answered),
        worker: (worker != NEVER).then_some(worker as usize),
        node: (flags >> 2) as usize,
        failed: flags & 2 != 0,
        dropped: flags & 1 != 0,
        command: bytes(command)?,
        reply: bytes(reply)?,
    }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_spool_keeps_its_start_its_end_and_what_was_pinned() {
        let folder = tempfile::tempdir().unwrap();
        let mut spool = Spool { segment_size: 1, ..Spool::new(folder.path(), false) };
        for sent in 0..100 {
            spool.write(&Record {
                sent,
                node: 5,
                dropped: true,
                command: b"x",
                ..Record::default()
            });
            if sent == 40 {
                spool.pin();
            }
        }
        assert_eq!(std::fs::read_dir(folder.path()).unwrap().count(), 0);
        let record = |sent| Record {
            sent,
            node: 5,
            dropped: true,
            command: vec![b'x'],
            ..Record::default()
        };
        let expected = [0, 39, 40, 41].into_iter().chain(72..100).map(record);
        assert_eq!(Vec::from_iter(spool.read().map(Result::unwrap)), Vec::from_iter(expected));
    }
}
