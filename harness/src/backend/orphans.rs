//! Processes that a driver or an app started, and that the harness's death does not end. The mark
//! in their environment says whose they are.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::time::Duration;

use anyhow::{Result, ensure};
use procfs::process::{Process, all_processes};
use rustix::process::{Pid, Signal, kill_process};

use crate::poll::eventually;
use crate::process::Owner;

const DEATH_LIMIT: Duration = Duration::from_secs(10);

fn find(chosen: &impl Fn(&Owner) -> bool) -> Vec<i32> {
    let owner = |process: &Process| -> Option<Owner> {
        process.environ().ok()?.get(OsStr::new(Owner::VARIABLE))?.to_str()?.parse().ok()
    };
    let all = all_processes().into_iter().flatten().flatten();
    let mut all = Vec::from_iter(all.filter_map(|process| {
        let stat = process.stat().ok().filter(|stat| stat.state != 'Z')?;
        Some((stat.pid, stat.pgrp, owner(&process).is_some_and(|it| chosen(&it))))
    }));
    // A process can wipe its mark. Its group counts too, unless somebody else leads that.
    let mut groups = HashSet::<i32>::from_iter(all.iter().filter(|it| it.2).map(|it| it.1));
    all.iter().filter(|it| !it.2).for_each(|(pid, ..)| _ = groups.remove(pid));
    all.retain(|(_, group, is_marked)| *is_marked || groups.contains(group));
    all.into_iter().map(|(pid, ..)| pid).collect()
}

pub(super) fn list(chosen: &impl Fn(&Owner) -> bool) -> Vec<String> {
    find(chosen).iter().map(|pid| format!("process {pid}")).collect()
}

/// Looks again until none is left, since one may have forked meanwhile.
pub(super) async fn remove(chosen: &impl Fn(&Owner) -> bool) -> Result<()> {
    let kill_all = || async {
        let found = find(chosen);
        for pid in found.iter().copied().filter_map(Pid::from_raw) {
            _ = kill_process(pid, Signal::KILL);
        }
        ensure!(found.is_empty(), "the processes {found:?} of a driver do not end");
        Ok(())
    };
    eventually(DEATH_LIMIT, kill_all).await
}
