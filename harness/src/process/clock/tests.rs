use std::process::Command;

use tempfile::TempDir;

use super::*;

const HOUR: i64 = 3_600_000;

/// Runs a C program behind a shell that reads the time too, and returns the clock.
fn run(source: &str, shift: i64) -> Clock {
    let home = TempDir::new().unwrap();
    fs::write(home.path().join("main.c"), source).unwrap();
    let built = Command::new("cc").args(["main.c", "-pthread"]).current_dir(&home).status();
    assert!(built.unwrap().success());
    let clock = Clock::install(home.path()).unwrap();
    clock.shift(shift).unwrap();
    let mut shell = Command::new("sh");
    shell.args(["-c", "date && ./a.out"]).current_dir(&home).envs(clock.variables());
    let output = shell.output().unwrap();
    assert!(output.status.success(), "{output:?}");
    clock
}

#[test]
fn only_readings_of_a_process_that_dials_count() {
    let program = |body| {
        format!(
            "#include <netinet/in.h>\n#include <sys/syscall.h>\n#include <time.h>\n#include <unistd.h>
            void dial(void) {{ connect(-1, (void *)&(struct sockaddr_in){{AF_INET}}, 16); }}
            int main(void) {{ struct timespec now; {body}; }}"
        )
    };
    for (body, expected) in [
        ("dial(); time(0)", (true, true)),
        ("clock_gettime(CLOCK_MONOTONIC, &now); dial()", (true, false)),
        ("dial(); syscall(SYS_clock_gettime, CLOCK_REALTIME, &now)", (false, false)),
        ("time(0)", (false, false)),
    ] {
        let clock = run(&program(body), HOUR);
        let seen = (clock.is_movable().unwrap(), clock.was_read_shifted().unwrap());
        assert_eq!(seen, expected, "{body}");
    }
}

#[test]
fn a_wait_ends_at_its_deadline_on_the_shifted_clock() {
    for shift in [HOUR + 700, -HOUR - 700] {
        run(include_str!("waits_test.c"), shift);
    }
}
