//! The wall clock of one server or worker, which a preloaded library (`shim.c`) lets the harness
//! shift. The host's clock is never touched.

use std::fs::{self, File};
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;
use std::path::Path;

use anyhow::{Context, Result};

const SHIM: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/shim.so"));
const LIBRARY: &str = "clock.so";
const CONTROL: &str = "clock.control";
// The layout of `struct control`.
const CONTROL_SIZE: usize = 16;
const SHIFTED_AT: u64 = 8;
const ATTACHED_AT: u64 = 9;

pub type Variables = [(&'static str, String); 2];

pub struct Clock {
    library: File,
    control: File,
}

impl Clock {
    pub fn install(home: &Path) -> Result<Self> {
        let install = || -> Result<Self> {
            fs::create_dir_all(home)?;
            fs::write(home.join(LIBRARY), SHIM)?;
            fs::write(home.join(CONTROL), [0; CONTROL_SIZE])?;
            let control = File::options().read(true).write(true).open(home.join(CONTROL))?;
            Ok(Self { library: File::open(home.join(LIBRARY))?, control })
        };
        install().with_context(|| format!("cannot write to {}", home.display()))
    }

    /// Returns a child's environment. The paths go through `/proc`, since `LD_PRELOAD` cannot name
    /// a path with a space, and a run folder may have one.
    pub fn variables(&self) -> Variables {
        let path = |file: &File| format!("/proc/{}/fd/{}", std::process::id(), file.as_raw_fd());
        variables(path(&self.library), path(&self.control))
    }

    /// Returns the environment of a container that has the clock's folder mounted at `home`.
    pub fn variables_under(home: &str) -> Variables {
        variables(format!("{home}/{LIBRARY}"), format!("{home}/{CONTROL}"))
    }

    pub fn shift(&self, millis: i64) -> Result<()> {
        self.control.write_all_at(&millis.saturating_mul(1_000_000).to_ne_bytes(), 0)?;
        Ok(self.control.write_all_at(&[1], SHIFTED_AT)?)
    }

    pub fn restore(&self) -> Result<()> {
        Ok(self.control.write_all_at(&[0], SHIFTED_AT)?)
    }

    /// Whether some process has loaded the library, and now sees a shifted time.
    pub fn is_shifted(&self) -> Result<bool> {
        let mut control = [0; CONTROL_SIZE];
        self.control.read_exact_at(&mut control, 0)?;
        Ok(control[SHIFTED_AT as usize] == 1 && control[ATTACHED_AT as usize] == 1)
    }
}

fn variables(library: String, control: String) -> Variables {
    [("LD_PRELOAD", library), ("LOCKSTORM_CLOCK", control)]
}
