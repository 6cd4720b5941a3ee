//! The capstone's solution: one protocol of our own, on any of the seven stages.
//!
//! ```text
//! cargo run -p workbook --example http -- 3
//! curl http://127.0.0.1:9000/
//! ```
//!
//! Whatever follows the stage's number goes to that stage as its flags.

mod protocol;

use std::env;
use std::process::ExitCode;

use common::run_with_args;
use protocol::Http;

fn main() -> ExitCode {
    // The stage's number takes the place of the program's name.
    let args: Vec<_> = env::args_os().skip(1).collect();
    let http = Http::default();
    match args.first().and_then(|stage| stage.to_str()?.parse().ok()) {
        Some(1) => run_with_args::<stage01_blocking::Server>(http, args),
        Some(2) => run_with_args::<stage02_select_poll::Server>(http, args),
        Some(3) => run_with_args::<stage03_epoll_reactor::Server>(http, args),
        Some(4) => run_with_args::<stage04_oneshot_pool::Server>(http, args),
        Some(5) => run_with_args::<stage05_timers::Server>(http, args),
        Some(6) => run_with_args::<stage06_multi_reactor::Server>(http, args),
        Some(7) => run_with_args::<stage07_edge_triggered::Server>(http, args),
        _ => {
            eprintln!("usage: http STAGE [flags], where STAGE is a number from 1 to 7");
            ExitCode::from(2)
        }
    }
}
