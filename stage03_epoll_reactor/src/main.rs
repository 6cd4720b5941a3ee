//! Runs this stage with the protocol that its flags choose.

fn main() -> std::process::ExitCode {
    stage03_epoll_reactor::main(std::env::args_os().collect())
}
