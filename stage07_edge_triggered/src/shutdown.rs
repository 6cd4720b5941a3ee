//! Stopping without losing replies.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::signal::{SigSet, Signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};

use crate::loop_pool::LoopPool;

/// SIGINT and SIGTERM as an fd. A signal handler may not lock, allocate or join. Code that reads
/// a signalfd is ordinary code, and may do anything.
pub struct Signals(SignalFd);

impl Signals {
    /// Call this before any thread starts. Threads inherit the mask, and a signal that reaches
    /// one that has not blocked it kills the process.
    pub fn block() -> io::Result<Self> {
        let signals = SigSet::from_iter([Signal::SIGINT, Signal::SIGTERM]);
        signals.thread_block()?;
        Ok(Self(SignalFd::with_flags(&signals, SfdFlags::SFD_NONBLOCK | SfdFlags::SFD_CLOEXEC)?))
    }

    /// Waits for a signal, and returns whether one came.
    pub fn wait(&self, timeout: PollTimeout) -> io::Result<bool> {
        match poll(&mut [PollFd::new(self.as_fd(), PollFlags::POLLIN)], timeout) {
            Ok(_) | Err(Errno::EINTR) => Ok(self.0.read_signal()?.is_some()),
            Err(errno) => Err(errno.into()),
        }
    }
}

impl AsFd for Signals {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// Lets the loops finish what they owe, until `grace` is over or another signal comes.
pub fn finish(mut loops: LoopPool, signals: &Signals, grace: Duration) -> io::Result<()> {
    let started = Instant::now();
    loops.wind_down();
    // `join` takes no timeout and hears no signal, so we look every few milliseconds instead.
    while !loops.is_finished() {
        let out_of_patience = signals.wait(PollTimeout::from(5_u8))? || started.elapsed() >= grace;
        if out_of_patience && !loops.is_finished() {
            log::warn!("stopping with connections still open");
            loops.abandon();
            break;
        }
    }
    Ok(())
}
