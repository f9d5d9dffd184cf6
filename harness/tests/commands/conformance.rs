//! `check-driver` on unusual locks, and on locks that have a bug.

use crate::support::{Finished, Scratch, lacks_python, write_sample_with};

type Edits<'a> = &'a [(&'a str, &'a str)];

/// Each case has its changes to the sample, and the lines that it must get.
fn assert_reports(code: i32, cases: &[(Edits<'_>, &[&str])]) {
    if lacks_python() {
        return;
    }
    let check = |edits, lines: &[&str]| {
        let scratch = Scratch::new();
        write_sample_with(&scratch, edits);
        let run = scratch.command("check-driver").arg("python3 driver.py").output().unwrap();
        let report = Finished::from(run).expect_code(code).stdout;
        assert!(lines.iter().all(|line| report.contains(line)), "{report}");
        assert!(!report.contains("FAIL"), "{report}");
    };
    std::thread::scope(|scope| {
        cases.iter().for_each(|&(edits, lines)| _ = scope.spawn(move || check(edits, lines)));
    });
}

#[test]
fn a_lock_that_always_renews_or_has_no_key_or_no_expiry_passes_with_reasons() {
    let renewer = r#"def renew():
    while True:
        time.sleep(0.2)
        for lock in list(held.values()):
            lock.send("PEXPIRE", lock.name, str(lock.lease_ms))


threading.Thread(target=renew, daemon=True).start()
# One client's wait"#;
    let forget = "[held.pop(it) for it in list(held) if it[0] == request['process']]  #";
    let always_renews = [
        ("# One client's wait", renewer),
        ("# This lock renews nothing", forget),
        (r#"["no-subscribe"]"#, r#"["renew"]"#),
    ];
    let hashed = [("urlsplit(url), name,", "urlsplit(url), name.encode().hex(),")];
    let endless = [(r#", "PX", str(self.lease_ms)"#, "")];
    assert_reports(
        0,
        &[
            (&always_renews, &["skip  lets a fixed lease end: the lock always renews"]),
            (&hashed, &["for `lease_ms`: no key in database 0", "ok    lets a fixed lease end"]),
            (
                &endless,
                &["skip  lets a fixed lease end: it stays held, and the lock has no key that"],
            ),
        ],
    );
}

#[test]
fn a_bug_of_the_lock_is_exit_1_and_no_breach_of_the_protocol() {
    let two_holders = [
        "BUG   answers `busy` while another holds it: the lock had two holders",
        "The lock has a bug",
        "The driver keeps the protocol",
    ];
    let same_token = [
        (r#"["no-subscribe"]"#, r#"["tokens"]"#),
        ("= lock\n        return {", "= lock\n        return {'token': 1, "),
    ];
    assert_reports(
        1,
        &[
            (&[(r#""NX", "PX""#, r#""PX""#)], &two_holders),
            (&[("== ARGV[1]", "== ARGV[2]")], &["the lock refused its holder's release"]),
            (&[("'DEL'", "'EXISTS'")], &["the lock was free, yet refused"]),
            (&same_token, &["the lock's token did not rise"]),
        ],
    );
}
