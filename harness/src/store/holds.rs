//! `holds.jsonl`: which copy of an app held which lock when.

use std::fs::File;
use std::io::{BufRead, BufReader, BufWriter, Read, Write};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{RunFolder, files};

const FORMAT: &str = "lockstorm-holds";
const VERSION: u64 = 1;
const LONGEST_LINE: u64 = 1 << 20;

/// A copy's taking of a lock. Times are on the history's clock.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
pub struct Taking {
    pub copy: String,
    pub node: String,
    pub taken: u64,
    /// The argument by which the lock seems to know its holder. It is empty if there is none.
    pub owner: String,
}

#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
pub struct AppHold {
    pub key: String,
    #[serde(flatten)]
    pub taking: Taking,
    /// When its key went.
    pub ended: u64,
    pub ending: Ending,
    /// The copy that deleted the key, if that was another.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deleted_by: Option<String>,
    /// When the copy tried to release or to renew it, after its key had gone.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub used_until: Option<u64>,
    /// Who took the lock next, if this hold had not been released by then.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rival: Option<Taking>,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, Eq, Ord, PartialEq, PartialOrd, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Ending {
    Released,
    Expired,
    Evicted,
    /// Another copy deleted the key.
    Deleted,
    /// Its server no longer has the key, as after a restart or a failover.
    Lost,
    /// Somebody who is no copy took the key away, as a migration of its slot does.
    Moved,
    /// Its key has no lease, and has been there for one. Such a key is most likely no lock.
    Permanent,
    /// Its copy was killed.
    Killed,
    /// The run ended first.
    #[default]
    Open,
}

impl AppHold {
    /// Whether another primary granted the lock while this hold still had its key.
    pub fn was_granted_twice(&self) -> bool {
        self.rival.as_ref().is_some_and(|it| it.taken < self.ended && it.node != self.taking.node)
    }

    pub fn outlived_its_key(&self) -> bool {
        self.used_until.is_some() || self.was_granted_twice()
    }
}

pub struct HoldsWriter(BufWriter<File>);

impl HoldsWriter {
    pub fn create(folder: &RunFolder) -> Result<Self> {
        let path = folder.holds();
        let file =
            File::create_new(&path).with_context(|| format!("cannot create {}", path.display()))?;
        let mut writer = Self(BufWriter::new(file));
        writer.write([json!({"format": FORMAT, "version": VERSION})]).map(|()| writer)
    }

    pub fn write(&mut self, lines: impl IntoIterator<Item = impl Serialize>) -> Result<()> {
        let mut write = |line| writeln!(self.0, "{}", serde_json::to_string(&line)?);
        let written = lines.into_iter().try_for_each(&mut write);
        written.and_then(|()| self.0.flush()).context("cannot write holds.jsonl")
    }
}

/// Visits the holds in the order in which they became final.
pub fn read_holds(folder: &RunFolder, mut visit: impl FnMut(AppHold)) -> Result<()> {
    files::refuse_unless_file(&folder.holds())?;
    let mut input = BufReader::new(File::open(folder.holds())?);
    for number in 1_u64.. {
        let mut line = Vec::new();
        let length = input.by_ref().take(LONGEST_LINE).read_until(b'\n', &mut line)?;
        ensure!((length as u64) < LONGEST_LINE, "line {number} is over the limit of 1 MiB");
        // A kill can cut the last line short.
        if !line.ends_with(b"\n") {
            break;
        }
        let fault = || format!("line {number} is not in the file's format");
        if number > 1 {
            visit(serde_json::from_slice(&line).with_context(fault)?);
            continue;
        }
        let header: Value = serde_json::from_slice(&line).with_context(fault)?;
        ensure!(header["format"] == FORMAT, fault());
        ensure!(
            header["version"] == VERSION,
            "it has a version other than {VERSION}; upgrade Lockstorm"
        );
    }
    Ok(())
}
