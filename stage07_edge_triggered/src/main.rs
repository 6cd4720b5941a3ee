//! Runs this stage with the protocol that its flags choose.

fn main() -> std::process::ExitCode {
    stage07_edge_triggered::main(std::env::args_os().collect())
}
