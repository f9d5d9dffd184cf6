//! What the faults that move a wall clock share. The clock jumps back at the heal.

use rand::RngExt;
use rand::rngs::StdRng;

use super::ActiveFault;

pub const NO_CLOCK: &str = "a step moves a clock, but the scenario does not list that fault";
pub const OUT_OF_REACH: &str = "the driver's clock cannot be moved, since it reads no time \
    through a shared C library (Go and static programs never do)";

/// Draws a jump in either direction, of a quarter of `most` or more.
pub fn random_jump(most: i64, rng: &mut StdRng) -> i64 {
    let sign = if rng.random() { 1 } else { -1 };
    sign * rng.random_range(most / 4..=most)
}

/// Returns the fault's jump in milliseconds, and its description.
pub fn jump(fault: &ActiveFault<'_>, owner: &str) -> (i64, String) {
    let millis = fault.plan.millis.unwrap_or(0);
    let way = if millis < 0 { "back" } else { "forward" };
    (millis, format!("set the clock of {owner} {way} by {:?}", fault.plan.amount()))
}
