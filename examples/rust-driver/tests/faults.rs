//! This crate's own lock under faults. The tests run side by side, in one process.

use std::path::Path;
use std::time::Duration;

use lockstorm::{Outcome, Property, Test, Verdict};
use tempfile::tempdir;

fn test(nemesis: &str, out: &Path) -> Test {
    Test::new(nemesis)
        .driver(env!("CARGO_BIN_EXE_driver"))
        .topology("standalone")
        .time_limit(Duration::from_secs(5))
        .set("lease", "2s")
        .set("rate", "100")
        .seed(1)
        .out(out)
}

#[test]
fn the_lock_survives_a_partition() {
    let out = tempdir().unwrap();
    let summary = test("partition", out.path()).run().unwrap();
    assert_eq!(summary.outcome(), Outcome::Kept, "{summary}");
    assert_eq!(summary.verdict(Property::Exclusion), Some(Verdict::Valid));
    assert!(summary.folder().join("report.html").exists());
}

#[test]
fn a_blind_release_gives_two_holders() {
    let out = tempdir().unwrap();
    let summary =
        test("pause-client", out.path()).set("driver-option", "release=blind").run().unwrap();
    assert_eq!(summary.outcome(), Outcome::Broken, "{summary}");
    assert_eq!(summary.verdict(Property::Exclusion), Some(Verdict::Invalid));
}

#[test]
fn a_wrong_setting_is_an_error_that_names_it() {
    let out = tempdir().unwrap();
    for (test, cause) in [
        (test("partiton", out.path()), "invalid value 'partiton'"),
        (test("none", out.path()).set("keys", "0"), "--keys is 0"),
        (test("none", out.path()).set("test-count", "2"), "a test is one run"),
        (test("none", out.path()).lock("fair"), "the driver has no fair lock"),
    ] {
        let error = test.run().unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}
