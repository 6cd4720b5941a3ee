//! Runs this stage with the protocol that its flags choose.

fn main() -> std::process::ExitCode {
    stage02_select_poll::main(std::env::args_os().collect())
}
