//! Collects what a server prints, in bounded memory.

use std::io::{PipeReader, Read};
use std::os::fd::AsFd;
use std::sync::{Mutex, MutexGuard, PoisonError};

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

use crate::observe::printable;

/// How much is kept of each stream's beginning, and at least how much of its end.
const KEPT: usize = 16 * 1024;

/// What a server has printed, safe to print again. The middle of a long stream is left out.
#[derive(Debug, Clone)]
pub struct Output {
    /// Its standard output.
    pub stdout: String,
    /// Its standard error.
    pub stderr: String,
}

impl Output {
    /// The last few lines of stderr or, if that is empty, of stdout.
    pub fn last_words(&self) -> String {
        let streams = [&self.stderr, &self.stdout];
        let text = streams.into_iter().find(|text| !text.trim().is_empty());
        let lines = text.into_iter().flat_map(|text| text.lines());
        let lines: Vec<_> = lines
            .filter(|line| !line.trim().is_empty() && !line.starts_with("listening on "))
            .collect();
        let last = lines[lines.len().saturating_sub(5)..].iter();
        let shortened = last.map(|line| line.chars().take(200).collect::<String>());
        shortened.collect::<Vec<_>>().join("\n")
    }
}

/// One of a server's output streams.
#[derive(Debug)]
pub struct Stream {
    pipe: PipeReader,
    kept: Mutex<Kept>,
}

#[derive(Debug, Default)]
struct Kept {
    bytes: Vec<u8>,
    total: u64,
    ended: bool,
}

impl Stream {
    pub fn new(pipe: PipeReader) -> Self {
        let kept = Mutex::default();
        Self { pipe, kept }
    }

    /// What to poll for more, unless the stream has ended.
    pub fn poll_fd(&self) -> Option<PollFd<'_>> {
        (!self.lock().ended).then(|| PollFd::new(self.pipe.as_fd(), PollFlags::POLLIN))
    }

    /// Takes what is in the pipe, without waiting. Returns how much there has been in all.
    pub fn collect(&self) -> u64 {
        let mut kept = self.lock();
        let readable = PollFd::new(self.pipe.as_fd(), PollFlags::POLLIN);
        if poll(&mut [readable], PollTimeout::ZERO) == Ok(1) {
            // As large as a pipe, so one read empties it.
            let mut chunk = [0; 64 * 1024];
            let count = (&self.pipe).read(&mut chunk).unwrap_or(0);
            kept.ended = count == 0;
            kept.total += count as u64;
            kept.bytes.extend_from_slice(&chunk[..count]);
            let end = kept.bytes.len().saturating_sub(KEPT);
            if end > 2 * KEPT {
                kept.bytes.splice(KEPT..end, *b"\n[...]\n");
            }
        }
        kept.total
    }

    /// Everything up to this moment.
    pub fn text(&self) -> String {
        self.collect();
        printable(&String::from_utf8_lossy(&self.lock().bytes))
    }

    fn lock(&self) -> MutexGuard<'_, Kept> {
        self.kept.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
