//! The run folder, and the recorder that writes its history.

pub mod files;
mod folder;
mod notes;
mod recorder;
mod roster;

pub use folder::{Environment, Manifest, RunFolder};
pub use notes::{FaultNote, Leftover, Note, Role, RoleNote};
pub use recorder::{Event, Keyed, Recorder};
pub use roster::{Entry, Roster, UNFINISHED};
