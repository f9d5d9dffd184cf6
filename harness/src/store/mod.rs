//! The run folder, and the recorder that writes its history.

mod folder;
mod notes;
mod recorder;

pub use folder::{Environment, Manifest, RunFolder};
pub use notes::{FaultNote, Leftover, Note, Role, RoleNote};
pub use recorder::{Event, Keyed, Recorder};
