//! Why does a loop spin just before each timer?
//!
//! `epoll_wait` counts whole milliseconds. Round 2.9 ms down and the loop wakes with 0.9 ms to go,
//! which rounds down to 0, which means "do not wait". It then calls `epoll_wait` as fast as it can
//! until the timer is due. Round up: a timer may be a little late, and must never be early.

use std::time::{Duration, Instant};

use anyhow::Result;
use harness::experiment::{Table, cpu_time};
use nix::sys::epoll::{Epoll, EpollCreateFlags, EpollEvent, EpollTimeout};

const TIMERS: usize = 50;
const DELAY: Duration = Duration::from_micros(2900);

/// What `as_millis` does, and `EpollTimeout::try_from(Duration)` too.
fn round_down(left: Duration) -> u128 {
    left.as_millis()
}

fn round_up(left: Duration) -> u128 {
    left.as_nanos().div_ceil(1_000_000)
}

struct Outcome {
    waits: usize,
    cpu: Duration,
    median_lateness: Duration,
}

fn measure(to_millis: fn(Duration) -> u128) -> Result<Outcome> {
    let epoll = Epoll::new(EpollCreateFlags::EPOLL_CLOEXEC)?;
    let mut waits = 0;
    let mut lateness = Vec::new();
    let cpu_before = cpu_time()?;
    for _ in 0..TIMERS {
        let deadline = Instant::now() + DELAY;
        while let Some(left) = deadline.checked_duration_since(Instant::now()) {
            let timeout = EpollTimeout::try_from(to_millis(left))?;
            epoll.wait(&mut [EpollEvent::empty()], timeout)?;
            waits += 1;
        }
        lateness.push(deadline.elapsed());
    }
    lateness.sort();
    Ok(Outcome { waits, cpu: cpu_time()? - cpu_before, median_lateness: lateness[TIMERS / 2] })
}

fn main() -> Result<()> {
    let columns = [("round down", measure(round_down)?), ("round up", measure(round_up)?)];
    Table::new(format!("{TIMERS} timers of {DELAY:?}, in turn"), columns)
        .count("calls to epoll_wait", |it| it.waits)
        .time("CPU time", |it| it.cpu)
        .time("median lateness", |it| it.median_lateness)
        .print();
    Ok(())
}

#[test]
fn rounding_down_spins_and_rounding_up_waits_once() -> Result<()> {
    let spun = measure(round_down)?.waits;
    assert!(spun > 5 * TIMERS, "{spun}");
    assert!(measure(round_up)?.waits <= TIMERS);
    Ok(())
}
