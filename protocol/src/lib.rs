//! The types of Lockstorm's formats, shared by the programs that write and read them.

mod common;
pub mod history;

pub use common::{BUSY, EventType, Keyed, Mode, NOT_OWNER, Share};
