//! The wall clock of one server or worker, which a preloaded library (`shim.c`) lets the harness
//! shift. The host's clock is never touched.

use std::fs::{self, File};
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;
use std::path::Path;

use anyhow::{Context, Result};

const SHIM: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/shim.so"));
const LIBRARY: &str = "clock.so";
const DIAL: &str = "clock.dial";
// The layout of `struct dial`.
const DIAL_SIZE: usize = 16;
const SHIFTED_AT: u64 = 8;
const ATTACHED_AT: u64 = 9;

pub type Variables = [(&'static str, String); 2];

pub struct Clock {
    library: File,
    dial: File,
}

impl Clock {
    pub fn install(home: &Path) -> Result<Self> {
        let install = || -> Result<Self> {
            fs::create_dir_all(home)?;
            fs::write(home.join(LIBRARY), SHIM)?;
            fs::write(home.join(DIAL), [0; DIAL_SIZE])?;
            let dial = File::options().read(true).write(true).open(home.join(DIAL))?;
            Ok(Self { library: File::open(home.join(LIBRARY))?, dial })
        };
        install().with_context(|| format!("cannot write to {}", home.display()))
    }

    /// For a child process. `LD_PRELOAD` cannot name a path with a space, as a run folder may be.
    pub fn variables(&self) -> Variables {
        let path = |file: &File| format!("/proc/{}/fd/{}", std::process::id(), file.as_raw_fd());
        variables(path(&self.library), path(&self.dial))
    }

    /// For a container that has the clock's folder mounted at `home`.
    pub fn variables_under(home: &str) -> Variables {
        variables(format!("{home}/{LIBRARY}"), format!("{home}/{DIAL}"))
    }

    pub fn shift(&self, millis: i64) -> Result<()> {
        self.dial.write_all_at(&millis.saturating_mul(1_000_000).to_ne_bytes(), 0)?;
        Ok(self.dial.write_all_at(&[1], SHIFTED_AT)?)
    }

    pub fn restore(&self) -> Result<()> {
        Ok(self.dial.write_all_at(&[0], SHIFTED_AT)?)
    }

    /// Whether some process has loaded the library, and now sees a shifted time.
    pub fn is_shifted(&self) -> Result<bool> {
        let mut dial = [0; DIAL_SIZE];
        self.dial.read_exact_at(&mut dial, 0)?;
        Ok(dial[SHIFTED_AT as usize] == 1 && dial[ATTACHED_AT as usize] == 1)
    }
}

fn variables(library: String, dial: String) -> Variables {
    [("LD_PRELOAD", library), ("LOCKSTORM_CLOCK", dial)]
}
