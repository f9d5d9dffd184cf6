//! The Docker backend, through the Engine API. All that it creates carries a label.

mod containers;
mod engine;
mod image;
mod probe;

pub use containers::Containers;
pub use engine::Engine;
pub use image::Image;
pub use probe::probe;
