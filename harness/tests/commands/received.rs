//! Folders of runs that are nested, or that come from someone else.

use std::fs;
use std::os::unix::fs::symlink;

use crate::support::Scratch;

const SCENARIO: &str = include_str!("../stored/v1/scenario.json");
const HISTORY: &str = include_str!("../stored/v1/history.jsonl");

fn store(scratch: &Scratch, folder: &str, scenario: &str) {
    scratch.write(&format!("{folder}/scenario.json"), scenario);
    scratch.write(&format!("{folder}/history.jsonl"), HISTORY);
}

#[test]
fn check_export_and_report_find_the_same_runs() {
    let broken = SCENARIO.replace("\"expect_safe\": false", "\"expect_safe\": true");
    for nested in ["sub/b", "a/shrunk"] {
        let scratch = Scratch::new();
        store(&scratch, "f/a", SCENARIO);
        store(&scratch, &format!("f/{nested}"), &broken);
        store(&scratch, "f/unfinished/c", SCENARIO);
        assert_eq!(scratch.run("check f --json").expect_code(1).summaries().len(), 2);
        scratch.run("report f").expect_code(1);
        scratch.run("export f --out out").expect_code(0);
        assert!(scratch.read(&format!("out/{nested}/history.csv")).starts_with("line,"));
    }
}

#[test]
fn nothing_is_read_or_written_through_a_link_in_a_run_folder() {
    for (link, target, command) in [
        ("report.html", "own/file", "report run --out out"),
        ("summary.json", "own/file", "report run --out out"),
        ("history.jsonl", "own/file", "check run"),
        ("scenario.json", "own/file", "replay run"),
        ("export/history.csv", "own/file", "export run"),
        ("export/key-d.edn", "own/file", "export run"),
        ("export", "own", "export run"),
        ("shrunk", "own", "shrink run"),
    ] {
        let scratch = Scratch::new();
        store(&scratch, "run", SCENARIO);
        scratch.write("own/file", "private");
        let link = scratch.path().join("run").join(link);
        fs::create_dir_all(link.parent().unwrap()).unwrap();
        _ = fs::remove_file(&link);
        symlink(scratch.path().join(target), &link).unwrap();
        let stderr = scratch.run(command).expect_code(2).stderr;
        assert!(stderr.contains("is a symbolic link"), "{link:?}: {stderr}");
        assert_eq!(scratch.read("own/file"), "private");
        assert_eq!(fs::read_dir(scratch.path().join("own")).unwrap().count(), 1);
    }
}

#[test]
fn a_page_from_elsewhere_is_made_again_and_without_an_old_secret() {
    let scratch = Scratch::new();
    let driver = r#"{"driver": {"name": "d", "options": {"password": "hunter2"}},"#;
    store(&scratch, "run", &SCENARIO.replacen('{', driver, 1));
    scratch.write("run/report.html", "<script>hunter2</script>");
    scratch.run("report run --out out").expect_code(0);
    let page = scratch.read("out/runs/1-run.html");
    assert!(page.contains("Holds by client") && !page.contains("hunter2"));
}

#[test]
fn control_characters_are_escaped_in_the_table() {
    let scratch = Scratch::new();
    scratch.write("h", &HISTORY.replace("\"d\"", r#""d\u001b[2J\r\n\u0000\u009b""#));
    scratch.run("export h --out out").expect_code(0);
    let table = scratch.read("out/history.csv");
    assert!(table.contains(r",d\u001b[2J\r\n\u0000\u009b,"), "{table}");
    assert!(!table.contains(|c: char| c.is_control() && c != '\n'));
}
