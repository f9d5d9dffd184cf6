//! The types of Lockstorm's formats, shared by the programs that write and read them.

mod capabilities;
mod common;
pub mod driver;
pub mod history;

pub use common::{BUSY, EventType, Keyed, Mode, NOT_OWNER, Share};
