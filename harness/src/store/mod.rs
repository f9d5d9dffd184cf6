//! The run folder, the recorder that writes its history, the commands that it keeps, and the
//! timeline that is read back.

mod commands;
mod excerpt;
pub mod files;
mod folder;
mod holds;
pub mod own;
mod recorder;
mod timeline;

pub use commands::{CommandsHeader, CommandsReader, StoredCommand, write_commands};
pub use excerpt::{Excerpt, name_of, names_in};
pub use folder::{EXPLORATION, EXPLORATION_VERSION, Environment, RunFolder, SUMMARY_VERSION};
pub use holds::{AppHold, Ending, HoldsWriter, Taking, read_holds};
pub use recorder::{Observer, Recorder};
pub use timeline::Timeline;
