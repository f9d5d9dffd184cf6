//! The `lockstorm` command.

fn main() -> std::process::ExitCode {
    lockstorm::main()
}
