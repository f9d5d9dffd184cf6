//! Runs whose workers are dealt out among several drivers.

use serde_json::{Value, json};

use crate::support::{Finished, Scratch, lacks_python, matching, write_sample_with};

const QUIET: &str = "--nemesis none --lock reentrant --topology standalone --time-limit 2 \
    --concurrency 4 --workers 2 --json";

fn run(scratch: &Scratch, drivers: [&str; 2], load: &str, code: i32) -> Value {
    let drivers = drivers.into_iter().flat_map(|it| ["--driver", it]);
    let output = scratch.command(&format!("{QUIET} {load}")).args(drivers).output().unwrap();
    Finished::from(output).expect_code(code).summaries().remove(0)
}

#[test]
fn a_capability_counts_for_the_clients_that_declare_it() {
    let scratch = Scratch::new();
    let summary = run(&scratch, ["rslock", "lockstorm"], "--rate 100 --hold 20ms", 0);
    assert_eq!(summary["driver"], "rslock + lockstorm");
    assert_eq!(summary["properties"]["fencing"]["verdict"], "valid");
    let shares = summary["grants_by_driver"].as_array().unwrap();
    assert_eq!([&shares[0]["workers"], &shares[1]["workers"]], [&json!(["w1"]), &json!(["w2"])]);
    assert!(shares.iter().all(|it| it["grants"].as_u64() > Some(0)), "{summary}");
    for grant in matching(&scratch.history(&summary), "ok", "acquire") {
        let is_ours = grant["process"].as_u64().unwrap() % 2 == 1;
        assert_eq!(grant["token"].is_u64(), is_ours, "{grant}");
    }

    let replay = format!("replay {} --test-count 1 --json", summary["dir"].as_str().unwrap());
    let refusal = scratch.run(&format!("{replay} --driver rslock")).expect_code(2).stderr;
    assert!(refusal.contains("it has 2 drivers"), "{refusal}");
    assert_eq!(scratch.run(&replay).expect_code(0).summaries()[0]["driver"], summary["driver"]);
}

#[test]
fn drivers_that_use_different_keys_do_not_exclude_each_other() {
    if lacks_python() {
        return;
    }
    let scratch = Scratch::new();
    write_sample_with(&scratch, &[("urlsplit(url), name,", "urlsplit(url), 'mine:' + name,")]);
    let summary = run(&scratch, ["rslock", "python3 driver.py"], "--keys 1 --hold 20ms", 1);
    assert_eq!(summary["properties"]["exclusion"]["verdict"], "invalid");
    assert!(summary["warnings"].to_string().contains("under different keys"), "{summary}");
}

#[test]
fn a_mix_that_cannot_run_is_refused_before_anything_starts() {
    let scratch = Scratch::new();
    for (flags, cause) in [
        ("--workers 1", "each driver needs a worker"),
        ("--lock fair", "rslock has no fair lock"),
        ("--driver-option colour=red", "has no option \"colour\""),
    ] {
        let flags = format!("--nemesis none --driver rslock --driver lockstorm {flags}");
        let refusal = scratch.run(&flags).expect_code(2).stderr;
        assert!(refusal.contains(cause), "{refusal}");
    }
    scratch.write(
        "mix.toml",
        "version = 1\n[[matrix]]\nnemesis = \"none\"\ndriver = [[\"rslock\", \"lockstorm\"]]\n",
    );
    let listed = scratch.run("campaign mix.toml --dry-run").expect_code(0).stdout;
    assert!(listed.contains("rslock + lockstorm"), "{listed}");
}
