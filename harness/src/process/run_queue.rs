//! Measures how long a process's threads wait for a processor, from the kernel's scheduler counts.

use std::collections::HashMap;
use std::time::Duration;

use procfs::process::{Process, all_processes};

/// The processes in each process group.
pub fn groups() -> HashMap<i32, Vec<i32>> {
    let mut groups = HashMap::<i32, Vec<i32>>::new();
    for stat in all_processes().into_iter().flatten().filter_map(|it| it.ok()?.stat().ok()) {
        groups.entry(stat.pgrp).or_default().push(stat.pid);
    }
    groups
}

/// Each thread's total wait in nanoseconds, as it was last read.
#[derive(Default)]
pub struct RunQueueWaits(HashMap<i32, u64>);

impl RunQueueWaits {
    /// Returns the longest that any thread of these processes has waited since the last call.
    pub fn longest_since_last(&mut self, processes: &[i32]) -> Duration {
        let threads = processes.iter().filter_map(|&id| Process::new(id).ok()?.tasks().ok());
        let wait =
            |thread: procfs::process::Task| Some((thread.tid, thread.schedstat().ok()?.run_delay));
        let now = HashMap::from_iter(threads.flatten().flatten().filter_map(wait));
        let added = now.iter().map(|(id, wait)| wait.saturating_sub(*self.0.get(id).unwrap_or(&0)));
        let longest = added.max().unwrap_or(0);
        self.0 = now;
        Duration::from_nanos(longest)
    }
}
