//! The TOML files that users write, and the flags that their settings stand for.

pub mod app;
pub mod settings;
pub mod source;
