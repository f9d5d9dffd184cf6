//! How many lanes this machine can run side by side.

use std::fs;

use procfs::{Current, Meminfo};

/// All lanes together may take this much memory.
const MEMORY: u64 = 880 << 20;
/// With fewer, a heavy runtime such as a JVM would never get through its schedules. So it may take
/// more memory, up to half of what is free.
const FEWEST_LANES: u64 = 3;
/// A lane mostly waits for leases to end.
const LANES_PER_CORE: usize = 4;
const MOST_LANES: usize = 16;
/// Containers take long to start.
const MOST_LANES_IN_DOCKER: usize = 3;

pub fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

/// `each` is the memory that one lane takes, in bytes.
pub fn lanes(each: u64, is_local: bool) -> usize {
    let most = if is_local { MOST_LANES } else { MOST_LANES_IN_DOCKER };
    fitting(each, free_memory()).clamp(1, most.min(cores() * LANES_PER_CORE))
}

fn fitting(each: u64, free: u64) -> usize {
    (MEMORY.max(each * FEWEST_LANES).min(free / 2) / each.max(1)) as usize
}

/// A container sees the whole machine's memory, but has a limit of its own.
fn free_memory() -> u64 {
    let machine = Meminfo::current().ok().and_then(|it| it.mem_available);
    let limit = fs::read_to_string("/sys/fs/cgroup/memory.max").ok();
    let limit = limit.and_then(|it| it.trim().parse().ok());
    machine.into_iter().chain(limit).min().unwrap_or(MEMORY * 2)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_heavy_runtime_gets_more_memory_and_only_if_that_is_free() {
        for (each, free, lanes) in
            [(110, 16_000, 8), (500, 16_000, 3), (500, 2000, 2), (110, 500, 2)]
        {
            assert_eq!(fitting(each << 20, free << 20), lanes, "{each} of {free}");
        }
    }
}
