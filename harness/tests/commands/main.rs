//! The harness, run as its users run it. The tests are one program, so that their waits overlap.
#![allow(clippy::unwrap_used)]

mod aiming;
mod apps;
mod arguments;
mod bad_drivers;
mod browser;
mod campaigns;
mod causes;
mod check;
mod clocks;
mod conformance;
mod docker;
mod drivers;
mod explore;
mod faults;
mod gate;
mod languages;
mod library;
mod lifecycle;
mod objects;
mod outputs;
mod planted;
mod production;
mod progress;
mod protocol;
mod received;
mod replays;
mod reports;
mod resuming;
mod runs;
mod secrets;
mod several_drivers;
mod stand_in;
mod structure;
mod support;
mod timeline;
#[cfg(feature = "toxiproxy")]
mod toxiproxy;
mod wire;
mod workloads;
