//! Log lines on stderr, each with the name of the thread that wrote it.

use std::io::{self, Write};
use std::thread;

use log::{LevelFilter, Log, Metadata, Record};

/// Shows warnings, and with `verbose` what happens to each connection too.
pub(crate) fn start(verbose: bool) {
    // A program that has chosen a logger of its own keeps it.
    if log::set_logger(&Stderr).is_ok() {
        log::set_max_level(if verbose { LevelFilter::Debug } else { LevelFilter::Warn });
    }
}

struct Stderr;

impl Log for Stderr {
    fn enabled(&self, _: &Metadata) -> bool {
        true
    }

    fn log(&self, record: &Record) {
        let line = format!("[{}] {}\n", thread_name(), record.args());
        // A closed stderr is no reason to stop serving.
        let _ = io::stderr().write_all(line.as_bytes());
    }

    fn flush(&self) {}
}

pub(crate) fn thread_name() -> String {
    thread::current().name().unwrap_or("unnamed").to_owned()
}
