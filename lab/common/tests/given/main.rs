//! Tests of the given code. None needs a socket, because the given code does no connection I/O.

mod buffer;
mod flags;
mod redis;
mod session;

use proptest::test_runner::{Config, RngSeed};

/// The same cases on every run, so that a failure can be repeated.
fn seeded() -> Config {
    Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
