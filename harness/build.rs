//! Builds the library that shifts clocks, and lets every summary say how the harness was built.

use std::env;
use std::path::PathBuf;

const SHIM: &str = "src/process/clock/shim.c";

fn main() {
    let profile = env::var("PROFILE").unwrap_or_default().replace("debug", "dev");
    let level = env::var("OPT_LEVEL").unwrap_or_default();
    println!("cargo::rustc-env=LOCKSTORM_PROFILE={profile} (opt-level {level})");
    println!("cargo::rerun-if-changed={SHIM}");
    // The ready drivers are embedded, and the compiler cannot notice a new folder among them.
    println!("cargo::rerun-if-changed=drivers");

    let library = PathBuf::from(env::var_os("OUT_DIR").unwrap_or_default()).join("shim.so");
    let mut compiler = cc::Build::new().opt_level(2).debug(false).get_compiler().to_command();
    compiler.args(["-shared", "-nostdlib", "-fno-stack-protector", SHIM, "-o"]).arg(library);
    let status = compiler.status();
    assert!(
        status.is_ok_and(|status| status.success()),
        "cannot compile {SHIM}; run scripts/setup"
    );
}
