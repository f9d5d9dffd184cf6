//! The wall clock of one server or worker, which a preloaded library (`shim.c`) lets the harness
//! shift. The host's clock is never touched.

use std::fs::{self, File};
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use rustix::fs::{StatVfsMountFlags, statvfs};

const SHIM: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/shim.so"));
const LIBRARY: &str = "clock.so";
const CONTROL: &str = "clock.control";
// The layout of `struct control`.
const CONTROL_SIZE: usize = 16;
const SHIFTED_AT: u64 = 8;
const READ_ANY_CLOCK_AT: u64 = 9;
const READ_SHIFTED_TIME_AT: u64 = 10;

pub type Variables = [(&'static str, String); 2];

pub struct Clock {
    library: File,
    control: File,
}

impl Clock {
    /// The loader would pass over the library with no more than a line in the child's log.
    pub fn can_load_from(folder: &Path) -> Result<()> {
        ensure!(
            !statvfs(folder).is_ok_and(|disk| disk.f_flag.contains(StatVfsMountFlags::NOEXEC)),
            "{} is on a file system that is mounted noexec, so the library that moves clocks \
             cannot be loaded from it; choose another --out",
            folder.parent().unwrap_or(folder).display()
        );
        Ok(())
    }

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
        // Before glibc 2.34, the library's `dlsym` is in libdl, which a shell does not load.
        variables(format!("{}:libdl.so.2", path(&self.library)), path(&self.control))
    }

    /// Returns the environment of a container that has the clock's folder mounted at `home`.
    pub fn variables_under(home: &str) -> Variables {
        variables(format!("{home}/{LIBRARY}"), format!("{home}/{CONTROL}"))
    }

    pub fn shift(&self, millis: i64) -> Result<()> {
        self.control.write_all_at(&[0], READ_SHIFTED_TIME_AT)?;
        self.control.write_all_at(&millis.saturating_mul(1_000_000).to_ne_bytes(), 0)?;
        Ok(self.control.write_all_at(&[1], SHIFTED_AT)?)
    }

    pub fn restore(&self) -> Result<()> {
        Ok(self.control.write_all_at(&[0], SHIFTED_AT)?)
    }

    pub fn is_shifted(&self) -> Result<bool> {
        self.flag(SHIFTED_AT)
    }

    /// Whether a process that dials servers asks the C library for the time, on any clock. One
    /// that goes straight to the kernel never sees a shift, even if it has loaded the library.
    pub fn is_movable(&self) -> Result<bool> {
        self.flag(READ_ANY_CLOCK_AT)
    }

    /// Whether such a process has read the wall clock under the latest shift.
    pub fn was_read_shifted(&self) -> Result<bool> {
        self.flag(READ_SHIFTED_TIME_AT)
    }

    fn flag(&self, offset: u64) -> Result<bool> {
        let mut flag = [0];
        self.control.read_exact_at(&mut flag, offset)?;
        Ok(flag == [1])
    }
}

fn variables(library: String, control: String) -> Variables {
    [("LD_PRELOAD", library), ("LOCKSTORM_CLOCK", control)]
}

#[cfg(test)]
mod tests;
