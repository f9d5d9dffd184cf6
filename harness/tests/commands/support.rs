//! Runs the harness as a user would, in a scratch folder.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};

use lockstorm_servers::binary::Binary;
use lockstorm_testbed::eventually;
use procfs::process::{Process, all_processes};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::TempDir;

pub const SAMPLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/drivers/sample.py");

const QUIRKY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/drivers/quirky.py");

pub struct Scratch(TempDir);

pub struct Finished {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Scratch {
    /// Its name has a space, as users' folders do.
    pub fn new() -> Self {
        Self(TempDir::with_prefix("lockstorm test").unwrap())
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    pub fn write(&self, name: &str, text: &str) {
        let path = self.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path().join(name)).unwrap_or_else(|error| panic!("{name}: {error}"))
    }

    /// What a folder holds, in order. One that does not exist holds nothing.
    pub fn names_in(&self, folder: &str) -> Vec<String> {
        let entries = fs::read_dir(self.path().join(folder)).into_iter().flatten().flatten();
        let mut names = Vec::from_iter(entries.map(|it| it.file_name().into_string().unwrap()));
        names.sort();
        names
    }

    pub fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_lockstorm"));
        command.current_dir(self.path()).args(arguments.split_whitespace());
        command.env_remove("CARGO_PKG_NAME").env_remove("CLICOLOR_FORCE");
        command.env("LOCKSTORM_BACKEND", "local");
        command
    }

    pub fn run(&self, arguments: &str) -> Finished {
        self.command(arguments).output().unwrap().into()
    }

    /// A run of the test driver, whose lock has the given `quirks`.
    pub fn quirky(&self, quirks: &str, arguments: &str) -> Command {
        self.quirky_with_clients(6, quirks, arguments)
    }

    pub fn quirky_with_clients(&self, clients: usize, quirks: &str, arguments: &str) -> Command {
        let mut command = self.command(arguments);
        let driver = shlex::try_join(["python3", QUIRKY, quirks]).unwrap();
        command.args([
            "--concurrency",
            &clients.to_string(),
            "--workers",
            "2",
            "--rate",
            "200",
            "--driver",
            &driver,
        ]);
        command
    }

    /// The summary of such a run, which must exit with `code`.
    #[track_caller]
    pub fn quirky_summary(&self, quirks: &str, arguments: &str, code: i32) -> Value {
        let output = self.quirky(quirks, arguments).arg("--json").output().unwrap();
        Finished::from(output).expect_code(code).summaries().remove(0)
    }

    /// Returns once the run has recorded some grants.
    pub async fn start(&self, arguments: &str) -> Child {
        let mut command = self.command(arguments);
        let harness = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let history = || fs::read_to_string(self.run_folders().first()?.join("history.jsonl")).ok();
        eventually("the run is under way", || {
            history().is_some_and(|text| text.contains("\"write\""))
        })
        .await;
        harness
    }

    pub fn run_folders(&self) -> Vec<PathBuf> {
        let entries = fs::read_dir(self.path().join("results")).into_iter().flatten();
        entries.map(|entry| entry.unwrap().path()).filter(|path| path.is_dir()).collect()
    }

    /// The events of the run that `summary` describes.
    pub fn history(&self, summary: &Value) -> Vec<Value> {
        json_lines(
            &fs::read_to_string(
                self.path().join(summary["dir"].as_str().unwrap()).join("history.jsonl"),
            )
            .unwrap(),
        )
        .split_off(1)
    }
}

impl From<Output> for Finished {
    fn from(output: Output) -> Self {
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self {
            code: output.status.code().unwrap_or(-1),
            stdout: text(output.stdout),
            stderr: text(output.stderr),
        }
    }
}

impl Finished {
    #[track_caller]
    pub fn expect_code(self, code: i32) -> Self {
        assert_eq!(self.code, code, "{}\n{}", self.stdout, self.stderr);
        self
    }

    /// Standard output on one line, since the terminal's width decides where its lines break.
    pub fn prose(&self) -> String {
        Vec::from_iter(self.stdout.split_whitespace()).join(" ")
    }

    pub fn summaries(&self) -> Vec<Value> {
        json_lines(&self.stdout)
    }
}

pub fn children(parent: &Child) -> Vec<Process> {
    let is_child =
        |process: &Process| process.stat().is_ok_and(|stat| stat.ppid as u32 == parent.id());
    all_processes().unwrap().flatten().filter(is_child).collect()
}

pub fn signal(pid: i32, signal: Signal) {
    kill_process(Pid::from_raw(pid).unwrap(), signal).unwrap();
}

/// Kills a harness so that it leaves things behind: first goes the child that would clean up.
pub fn kill_with_its_janitor(mut harness: Child) {
    let is_janitor =
        |child: &Process| child.cmdline().is_ok_and(|words| words.contains(&"clean".into()));
    signal(children(&harness).into_iter().find(is_janitor).unwrap().pid, Signal::KILL);
    harness.kill().unwrap();
    harness.wait().unwrap();
}

pub fn json_lines(text: &str) -> Vec<Value> {
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

pub fn verdicts(summary: &Value) -> [&str; 3] {
    ["exclusion", "fencing", "token-order"]
        .map(|property| summary["properties"][property]["verdict"].as_str().unwrap())
}

/// The causes of a property's violations, in alphabetical order.
pub fn causes<'a>(summary: &'a Value, property: &str) -> Vec<&'a str> {
    let counts = summary["properties"][property]["causes"].as_object();
    let mut causes = Vec::from_iter(counts.into_iter().flatten().map(|(cause, _)| cause.as_str()));
    causes.sort_unstable();
    causes
}

pub const ALL_VALID: [&str; 3] = ["valid"; 3];

pub fn matching<'a>(
    history: &'a [Value],
    kind: &'a str,
    f: &'a str,
) -> impl Iterator<Item = &'a Value> {
    history.iter().filter(move |event| event["type"] == kind && event["f"] == f)
}

pub fn time(event: &Value) -> u64 {
    event["time"].as_u64().unwrap()
}

/// Goes past the test runner's capture, so that it shows although the test does not fail.
pub fn report_skipped(reason: &str) {
    let test = std::thread::current();
    _ = writeln!(std::io::stderr(), "SKIPPED {}: {reason}", test.name().unwrap_or_default());
}

/// Reports a test skipped for lack of a tool that `.ci/run` installs. In CI that is a failure.
#[track_caller]
pub fn report_not_installed(tool: &str) {
    let reason = format!("it needs {tool}; run scripts/setup --lint");
    assert!(std::env::var("CI").as_deref() != Ok("true"), "{reason}");
    report_skipped(&reason);
}

/// Writes the sample driver to `driver.py`, with each of these texts replaced.
#[track_caller]
pub fn write_sample_with(scratch: &Scratch, edits: &[(&str, &str)]) {
    let mut source = fs::read_to_string(SAMPLE).unwrap();
    for (old, new) in edits {
        assert!(source.contains(old), "the sample has no {old:?}");
        source = source.replace(old, new);
    }
    scratch.write("driver.py", &source);
}

pub fn lacks_python() -> bool {
    which::which("python3").inspect_err(|_| report_not_installed("python3")).is_err()
}

/// The server that the harness would choose.
pub fn redis_server() -> PathBuf {
    let given =
        std::env::var_os("LOCKSTORM_REDIS_BIN").map(|it| Binary::named(it.as_ref()).unwrap());
    given.or_else(|| Binary::on_path(|_, _| {})).or_else(Binary::cached).unwrap().path
}
