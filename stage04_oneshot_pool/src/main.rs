//! Runs this stage with the protocol that its flags choose.

fn main() -> std::process::ExitCode {
    stage04_oneshot_pool::main(std::env::args_os().collect())
}
