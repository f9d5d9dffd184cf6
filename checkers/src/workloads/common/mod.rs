//! Algorithms that several workloads share.

pub(super) mod deliveries;
pub(super) mod expiry;
pub(super) mod first_after;
pub(super) mod members;
pub(super) mod per_key;
pub(super) mod permits;
pub(super) mod register;
pub(super) mod writes;
