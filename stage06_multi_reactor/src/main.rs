//! Runs this stage with the protocol that its flags choose.

fn main() -> std::process::ExitCode {
    stage06_multi_reactor::main(std::env::args_os().collect())
}
