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

    let mut build = cc::Build::new();
    build.opt_level(2).debug(false).warnings(false).flag("-fno-stack-protector");
    // Linking is a step of its own, since `-nostdlib` makes Zig hide the C library's headers.
    let objects = build.file(SHIM).compile_intermediates();
    let library = PathBuf::from(env::var_os("OUT_DIR").unwrap_or_default()).join("shim.so");
    let mut linker = build.get_compiler().to_command();
    let status =
        linker.args(["-shared", "-nostdlib"]).args(objects).arg("-o").arg(library).status();
    assert!(status.is_ok_and(|status| status.success()), "the C compiler cannot link {SHIM}");
}
