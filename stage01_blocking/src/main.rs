//! Runs this stage with the protocol that its flags choose.

fn main() -> std::process::ExitCode {
    stage01_blocking::main(std::env::args_os().collect())
}
