use std::path::Path;

use super::*;

fn planned(text: &str, shards: usize) -> anyhow::Result<Vec<Planned>> {
    Ok(plan(&Campaign::parse(text, Path::new("in/test.toml"))?, None, shards)?.0)
}

fn names(text: &str) -> Vec<String> {
    let runs = planned(text, 1).unwrap();
    runs.iter()
        .map(|Planned { entry, .. }| {
            format!("{} / {} / {}", entry.variant, entry.fault, entry.seed)
        })
        .collect()
}

#[test]
fn lists_multiply_and_what_cannot_run_is_left_out() {
    let text = r#"version = 1
        seeds = [7, 3]
        lock = ["fair", "redlock"]
        topology = ["sentinel", "independent"]
        nemesis = [["pause", "reset"], "failover"]"#;
    let expected = [
        "fair on sentinel / pause,reset / 7",
        "fair on sentinel / failover / 7",
        "redlock on independent / pause,reset / 7",
        "fair on sentinel / pause,reset / 3",
    ];
    assert_eq!(names(text)[..4], expected);
}

#[test]
fn a_file_as_people_type_it_gives_the_same_runs() {
    let clean =
        "version = 1\nnemesis = \"pause,reset\"\n[[matrix]]\nlock = \"fair\"\ntime-limit = 5\n";
    let typed = "\u{feff}Version = 1\r\n\r\nNEMESIS = 'Pause, Reset'\r\n[Matrix]\r\nlock = [' Fair']\r\ntime_limit = 5";
    assert_eq!(names(clean), ["fair on cluster, time-limit 5 / pause,reset / 1"]);
    assert_eq!(names(typed), names(clean));
}

#[test]
fn a_mistake_names_its_line_and_its_fix() {
    for (rest, expected) in [
        ("time-limt = 5", r#"line 3: "time-limt" is no key here; did you mean "time-limit"?"#),
        ("seed = 5", r#"did you mean "seeds"?"#),
        ("[[matrx]]\nlock = 'fair'", r#"line 3: "matrx" is no key here; did you mean "matrix"?"#),
        ("[[matrix]]\nlocks = 'fair'", r#"line 4: "locks" is no key here; did you mean "lock"?"#),
        ("lock = ['fair', 'fiar']", "line 3: invalid value 'fiar'"),
        ("keys = 2\nlease = ['6s', '1ms']", "line 4: --lease is 1ms"),
        ("lock = 'redlock'\ntopology = 'sentinel'", "line 3: --lock redlock cannot run"),
        ("lock = []", "line 3: lock is empty"),
        ("lock = fair", "line 3 is not TOML"),
        ("fixed-lease = 'yes'", "line 3: fixed-lease takes true or false"),
        ("seeds = [1, 1]", "line 3: seeds takes"),
        ("seeds = 10000", "it has 40000 runs"),
        ("driver = './mine'", "line 3: a --driver of your own needs"),
        ("redis-conf = 'a.conf'", "line 3: --redis-conf in/a.conf"),
        (
            "[[matrix]]\nlock = 'fair'\n[[matrix]]\nlock = 'fair'",
            "line 6: \"fair on cluster\" is tested",
        ),
        ("[[matrix]]\ntime-budget = 5", "line 4: time-budget belongs at the top"),
        ("[[promise]]\nmay-break = 'liveness'", "line 4: a waiver needs a `reason`"),
        ("[[promise]]\nmust-hold = 'exclusoin'", "line 4: must-hold has an unknown property"),
        (
            "[[promise]]\nlock = 'simple'\nmust-hold = 'exclusion'",
            "line 4: this promise applies to no run",
        ),
        (
            "[[promise]]\nlock = ['fair', 'fiar']\nmust-hold = 'exclusion'",
            "line 4: this promise applies to no run whose lock is \"fiar\"",
        ),
    ] {
        let error = planned(&format!("version = 1\nnemesis = 'none'\n{rest}"), 1).err().unwrap();
        assert!(format!("{error:#}").contains(expected), "{rest}: {error:#}");
    }
    for text in ["", "nemesis = 'none'", "version = 2\nnemesis = 'none'"] {
        assert!(planned(text, 1).is_err(), "{text}");
    }
}

#[test]
fn shards_split_the_same_runs_evenly_and_keep_a_control_together() {
    let text = "version = 1\nseeds = 3\nnemesis = ['partition', 'pause', 'kill']
        [[promise]]\nlock = 'fair'\nnemesis = 'pause-server'\nmust-break = 'exclusion'";
    let (whole, split) = (planned(text, 1).unwrap(), planned(text, 3).unwrap());
    assert!(whole.iter().map(|run| &run.flags).eq(split.iter().map(|run| &run.flags)));
    let loads = [1, 2, 3].map(|shard| {
        let own = split.iter().filter(|run| run.entry.shard == shard && !run.entry.spare);
        own.map(|run| run.estimate.as_secs()).sum::<u64>()
    });
    assert!(loads.iter().max().unwrap() * 3 < loads.iter().min().unwrap() * 4, "{loads:?}");

    let control =
        Vec::from_iter(split.iter().map(|run| &run.entry).filter(|it| !it.must_break.is_empty()));
    let seeds = Vec::from_iter(control.iter().map(|entry| (entry.seed, entry.spare)));
    assert_eq!(seeds, [(1, false), (2, false), (3, false), (4, true), (5, true)]);
    assert!(control.iter().all(|entry| entry.shard == control[0].shard && entry.fault == "pause"));
}
