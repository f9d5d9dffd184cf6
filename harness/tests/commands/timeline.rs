//! The timeline of a run's page, as a reader uses it in Chromium; and `check --out`.

use std::process::Command;

use serde_json::{Value, json};

use crate::browser::Browser;
use crate::support::{Finished, Scratch, lacks_python};

const SECOND: u64 = 1_000_000_000;
const KEYS: [&str; 6] = [
    "</script><img src=x onerror=\"document.title='ran'\">",
    "<!--<script>",
    "__proto__",
    "a\"'`\\${1}&amp;\u{2028}鍵",
    "-1",
    "",
];
const STATUS: &str = "#timeline-status";
const DETAIL: &str = "#timeline-detail";

/// Process N asks for key N at second N, and holds it from 0.1 s to 0.9 s after that. The last
/// process gets the first key while the one before it holds that, and neither lets go.
fn history(origin: u64) -> String {
    let mut lines = vec![json!({"format": "lockstorm-history", "version": 1})];
    for (process, key) in (0..).zip(KEYS.into_iter().chain([KEYS[0]; 2])) {
        let steps = [
            (0, "invoke", "acquire"),
            (10, "ok", "acquire"),
            (90, "invoke", "release"),
            (95, "ok", "release"),
        ];
        for (hundredths, kind, f) in steps.into_iter().take(if process < 6 { 4 } else { 2 }) {
            let time = origin + process * SECOND + hundredths * SECOND / 100;
            lines.push(json!({"time": time, "process": process, "type": kind, "f": f, "key": key, "token": u64::MAX / 2 + process}));
        }
    }
    lines.push(
        json!({"time": origin + 8 * SECOND, "process": "nemesis", "type": "note", "f": "end"}),
    );
    lines.iter().map(|line| format!("{line}\n")).collect()
}

/// A run in which process 0's worker sent one command for its acquire, among others that it did not.
fn with_a_run() -> Scratch {
    let scratch = Scratch::new();
    scratch.write("run/scenario.json", include_str!("../stored/v1/scenario.json"));
    scratch.write("run/history.jsonl", &history(0));
    let header = json!({"format": "lockstorm-commands", "version": 1, "scripts": {"abc": "return '</script><b>'"}});
    let command = |sent: u64, worker: &str, key: &str, reply: &str| json!({"sent": sent, "answered": sent + 1, "worker": worker, "node": "n1", "keys": [key], "command": ["EVALSHA", "abc", key], "reply": reply});
    let lines = [
        header,
        command(1000, "w1", KEYS[0], "<b>granted</b>"),
        command(2000, "w2", KEYS[0], "stray"),
        command(3000, "w1", KEYS[1], "stray"),
        command(2 * SECOND, "w1", KEYS[0], "stray"),
    ];
    scratch.write("run/commands.jsonl", &String::from_iter(lines.map(|line| format!("{line}\n"))));
    scratch
}

/// Where a time of the whole run, in seconds, lies in the first lane.
fn in_first_lane(browser: &mut Browser<'_>, seconds: f64) -> (f64, f64) {
    let [left, top, width, _] = browser.place_of("#timeline-chart svg");
    (left + (120.0 + 860.0 * seconds / 8.0) * width / 1000.0, top + 56.0 * width / 1000.0)
}

#[test]
fn a_reader_zooms_filters_and_selects_whatever_the_keys_are_called() {
    let scratch = with_a_run();
    scratch.run("check run --out out").expect_code(1);
    let Some(mut browser) = Browser::start(&scratch) else { return };
    browser.open("out/report.html", true);
    assert!(browser.text(STATUS).starts_with("0.000000 s to 8.000000 s: 22 listed"));

    for (button, range) in [
        ("in", "2.000000 s to 6.000000 s"),
        ("later", "4.000000 s to 8.000000 s"),
        ("earlier", "2.000000 s to 6.000000 s"),
        ("out", "0.000000 s to 8.000000 s"),
    ] {
        browser.click(&format!("#timeline-{button}"));
        assert!(browser.text(STATUS).starts_with(range), "{button}: {}", browser.text(STATUS));
    }
    let (from, to) = (in_first_lane(&mut browser, 1.5), in_first_lane(&mut browser, 1.7));
    browser.drag(from, to);
    assert!(browser.text(STATUS).contains(": 1 listed"), "{}", browser.text(STATUS));
    browser.click("#timeline-whole");

    let hold = in_first_lane(&mut browser, 0.5);
    browser.drag(hold, hold);
    let detail = browser.text(DETAIL);
    let what = format!("client 0 (w1), key \"{}\": hold, from 0.100000 s to 0.900000 s", KEYS[0]);
    for phrase in [&what, "token 9223372036854775807", "<b>granted</b>", "return '</script><b>'"] {
        assert!(detail.contains(phrase), "no {phrase:?} in {detail}");
    }
    assert!(!detail.contains("stray"), "{detail}");
    browser.click("#timeline-next");
    let detail = browser.text(DETAIL);
    assert!(detail.contains(": release,") && detail.contains("--trace"), "{detail}");

    let mut seen = Vec::new();
    for _ in KEYS {
        browser.choose_next("#timeline-key");
        let name = browser
            .evaluate("document.querySelector('#timeline-key').selectedOptions[0].textContent");
        let key = KEYS.into_iter().find(|key| name == format!("\"{key}\"")).unwrap();
        let listed = if key == KEYS[0] { ": 7 listed" } else { ": 3 listed" };
        assert!(browser.text(STATUS).contains(listed), "{key}: {}", browser.text(STATUS));
        browser.click("#timeline-next");
        let detail = browser.evaluate("document.querySelector('#timeline-detail').textContent");
        assert!(detail.as_str().unwrap().contains(&format!("key \"{key}\"")), "{detail}");
        assert!(!seen.contains(&key));
        seen.push(key);
    }
    browser.choose_next("#timeline-violation");
    assert!(browser.text(STATUS).contains(": 4 listed"), "{}", browser.text(STATUS));
    assert!(browser.place_of("#timeline-chart .cited")[2] > 0.0);

    assert_eq!(browser.evaluate("document.querySelectorAll('img, b').length"), 0);
    assert_ne!(browser.evaluate("document.title"), "ran");
    assert_eq!(browser.complaints, [""; 0]);
}

#[test]
fn a_bare_history_gets_the_page_which_reads_with_scripts_off() {
    let scratch = Scratch::new();
    scratch.write("h", &history(1_700_000_000 * SECOND));
    scratch.run("check h --out out").expect_code(1);
    scratch.run("check h --out other/page.html").expect_code(1);
    let Some(mut browser) = Browser::start(&scratch) else { return };
    browser.open("out/report.html", false);
    let text = browser.text("main");
    assert!(
        text.contains("Two clients held the lock at once") && !text.contains("Zoom in"),
        "{text}"
    );
    assert!(browser.place_of("#timeline-still .long:not([d=''])")[2] > 50.0);

    browser.open("other/page.html", true);
    let status = browser.text(STATUS);
    assert!(status.starts_with("1700000000.000000 s to 1700000008.000000 s: 22"), "{status}");
    assert_eq!(browser.place_of("#timeline-still")[3], 0.0);
    browser.click("#timeline-next");
    assert!(browser.text(DETAIL).contains("A history alone has no commands"));
    assert_eq!(browser.complaints, [""; 0]);
}

#[test]
fn a_page_replaces_neither_its_input_nor_a_file_of_the_users() {
    let scratch = with_a_run();
    scratch.write("report.html", &history(0));
    scratch.write("runs/a/history.jsonl", &history(0));
    scratch.write("runs/b/history.jsonl", "{\"format\":\"lockstorm-history\",\"version\":1}\n");
    for (arguments, cause) in [
        ("report.html --out .", "would be lost"),
        ("run --out report.html", "would be lost"),
        ("runs --out page.html", "give a folder"),
        ("/dev/null --out out", "read only once"),
        ("report.html --model mutex --out out", "cannot be used with"),
    ] {
        let refused = scratch.run(&format!("check {arguments}")).expect_code(2).stderr;
        assert!(refused.contains(cause), "{arguments}: {refused}");
    }
    assert_eq!(scratch.read("report.html"), history(0));
    for _ in 0..2 {
        scratch.run("check runs --out out").expect_code(1);
    }
    assert!(scratch.read("out/a/report.html").contains("Two clients"));
    assert!(scratch.read("out/b/report.html").contains("proves nothing"));
}

#[test]
fn every_operation_of_a_traced_run_shows_its_commands() {
    let scratch = Scratch::new();
    let flags = "--nemesis none --lock simple --time-limit 3 --concurrency 2 --keys 1 --hold 30ms \
                 --rate 50 --trace --json";
    let summary: Value = scratch.run(flags).expect_code(0).summaries().remove(0);
    let Some(mut browser) = Browser::start(&scratch) else { return };
    browser.open(&format!("{}/report.html", summary["dir"].as_str().unwrap()), true);
    for _ in 0..6 {
        browser.click("#timeline-next");
        assert!(browser.text("#timeline-detail tbody").contains("n1"));
    }
    assert_eq!(browser.complaints, [""; 0]);
}

#[test]
fn the_progress_bar_shows_the_phase_and_the_time_left() {
    if lacks_python() {
        return;
    }
    let scratch = Scratch::new();
    scratch.write(
        "c.toml",
        "version = 1\nnemesis = 'none'\nlock = 'simple'\ntime-limit = 1\nseeds = 2",
    );
    for (arguments, phrase) in [
        ("--nemesis none --lock simple --time-limit 1", " s left: calm"),
        ("campaign c.toml", " s in all: calm"),
    ] {
        let mut terminal = Command::new("python3");
        terminal.args([
            "-c",
            "import pty, sys; pty.spawn(sys.argv[1:])",
            env!("CARGO_BIN_EXE_lockstorm"),
        ]);
        terminal.args(arguments.split(' ')).current_dir(scratch.path());
        terminal.env("TERM", "xterm").env("LOCKSTORM_BACKEND", "local").env_remove("NO_COLOR");
        let screen = Finished::from(terminal.output().unwrap()).stdout;
        assert!(screen.contains(phrase) && screen.contains("starting Redis"), "{screen}");
    }
}
