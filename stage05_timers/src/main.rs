//! Runs this stage with the protocol that its flags choose.

fn main() -> std::process::ExitCode {
    stage05_timers::main(std::env::args_os().collect())
}
