//! The local backend: each node is a child process.

use std::fs::{self, File};
use std::process::Stdio;

use anyhow::{Context, Result};
use tokio::process::Command;

use super::Binary;
use crate::store::RunFolder;
use crate::supervisor::Supervisor;

pub(super) struct Local<'a> {
    pub(super) binary: &'a Binary,
    pub(super) folder: &'a RunFolder,
    pub(super) supervisor: &'a Supervisor,
}

impl Local<'_> {
    pub(super) fn launch(&self, name: &str, config: &str, is_sentinel: bool) -> Result<()> {
        let (home, log) = (self.folder.node_home(name), self.folder.log(name));
        let output = fs::create_dir_all(&home)
            .and_then(|()| fs::write(home.join("redis.conf"), config))
            .and_then(|()| File::create(&log))
            .with_context(|| format!("cannot prepare {}", home.display()))?;
        let mut command = Command::new(&self.binary.path);
        command.current_dir(home).arg("./redis.conf").args(is_sentinel.then_some("--sentinel"));
        command.stdin(Stdio::null()).stdout(output.try_clone()?).stderr(output);
        self.supervisor.start(format!("server {name}"), command, log).map(drop)
    }
}
