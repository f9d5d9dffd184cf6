//! Lets every summary say how the harness that measured it was built.

use std::env;

fn main() {
    let profile = env::var("PROFILE").unwrap_or_default().replace("debug", "dev");
    let level = env::var("OPT_LEVEL").unwrap_or_default();
    println!("cargo::rustc-env=LOCKSTORM_PROFILE={profile} (opt-level {level})");
    println!("cargo::rerun-if-changed=build.rs");
}
