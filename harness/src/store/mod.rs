//! The run folder, the recorder that writes its history, and the timeline that is read back.

pub mod files;
mod folder;
mod recorder;
mod timeline;

pub use folder::{Environment, RunFolder, SUMMARY_VERSION};
pub use recorder::{Observer, Recorder};
pub use timeline::Timeline;
