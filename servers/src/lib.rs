//! The one launcher and the one proxy that Lockstorm's harness and its own tests share.
//!
//! This crate is a part of Lockstorm, and its API may change in any release.

pub mod binary;
pub mod cluster;
pub mod launch;
pub mod loopback;
pub mod relay;
