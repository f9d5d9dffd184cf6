//! A secret reaches the driver, and nothing else.

use std::fs;

use crate::support::{Finished, Scratch, lacks_python, write_sample_with};

const DRIVER: &str = "python3 driver.py --token hunter2a";
const OPTIONS: &str = "--driver-option password=hunter2b --driver-option url=redis://u:hunter2c@h";

/// The driver insists on its secrets, and repeats them wherever it can.
fn scratch() -> Scratch {
    let scratch = Scratch::new();
    let careless = r#"init.update(request)
            said = " ".join([sys.argv[2], *sorted(request["options"].values())])
            print(sys.argv, request, file=sys.stderr, flush=True)
            if said != "hunter2a hunter2b redis://u:hunter2c@h":
                return {"type": "fail", "error": "refused " + said}"#;
    write_sample_with(&scratch, &[("init.update(request)", careless), (r#""sample 1""#, "said")]);
    scratch
}

#[track_caller]
fn run(scratch: &Scratch, flags: &str, driver: Option<&str>, code: i32) -> String {
    let mut command = scratch.command(flags);
    command.args(driver.iter().flat_map(|driver| ["--driver", driver]));
    let Finished { stdout, stderr, .. } =
        Finished::from(command.output().unwrap()).expect_code(code);
    for entry in walkdir::WalkDir::new(scratch.path().join("results")).into_iter().flatten() {
        let bytes = fs::read(entry.path()).unwrap_or_default();
        assert!(!String::from_utf8_lossy(&bytes).contains("hunter2"), "{:?}", entry.path());
    }
    let said = stdout + &stderr;
    assert!(!said.contains("hunter2"), "{said}");
    said
}

#[test]
fn a_run_stores_none_and_its_replay_needs_them_again() {
    if lacks_python() {
        return;
    }
    let scratch = scratch();
    let flags = "--nemesis none --lock reentrant --topology standalone --time-limit 2 --concurrency 4 \
                 --rate 100 --hold 20ms";
    let said = run(&scratch, &format!("{flags} {OPTIONS}"), Some(DRIVER), 0);
    assert!(said.contains("password=<redacted>"), "{said}");
    let folder = scratch.run_folders().remove(0);
    assert!(fs::read_to_string(folder.join("logs/w1.log")).unwrap().contains("'<redacted>'"));

    let replay = format!("replay --test-count 1 results/{}", folder.file_name().unwrap().display());
    let said = run(&scratch, &replay, None, 2);
    assert!(said.contains("--driver COMMAND and --driver-option password=VALUE"), "{said}");
    run(&scratch, &format!("{replay} {OPTIONS}"), Some(DRIVER), 0);
    let said = run(&scratch, &format!("{replay} {OPTIONS}x"), Some(DRIVER), 4);
    assert!(said.contains("refused <redacted> <redacted>"), "{said}");
    run(&scratch, &format!("{flags} --driver-option password=<redacted>"), Some(DRIVER), 2);
}

#[test]
fn a_campaign_stores_none_and_tells_apart_variants_that_differ_in_one() {
    if lacks_python() {
        return;
    }
    let scratch = scratch();
    let options = |password| format!("{{ password = '{password}', url = 'redis://u:hunter2c@h' }}");
    let campaign = format!(
        "version = 1\nnemesis = 'none'\nlock = 'reentrant'\ntopology = 'standalone'\ntime-limit = 2\n\
         concurrency = 4\nrate = 100\ndriver = '{DRIVER}'\ndriver-option = [{}, {}]",
        options("hunter2b"),
        options("hunter2d")
    );
    scratch.write("c.toml", &campaign);
    run(&scratch, "campaign c.toml --dry-run --json", None, 0);
    let said = run(&scratch, "campaign c.toml --out results", None, 4);
    assert!(said.contains("kept") && said.contains("@h (2)"), "{said}");
}
