//! What a trace holds: system calls, sorted into families that mean the same on every CPU.

use std::collections::BTreeMap;
use std::time::Duration;

use nix::errno::Errno;
use nix::sys::epoll::EpollFlags;
use nix::unistd::Pid;

/// The calls that a server made while it was traced.
#[derive(Debug, Default)]
pub struct Trace {
    /// In the order in which they began.
    pub calls: Vec<Call>,
    /// Every thread that was seen, by its id.
    pub threads: BTreeMap<Pid, Thread>,
    /// The server made more calls than a trace keeps, and the later ones are missing.
    pub truncated: bool,
}

/// One thread of the server.
#[derive(Debug, Clone)]
pub struct Thread {
    /// What the server calls it. This is the server's text: escape it before showing it.
    pub name: String,
    /// Whether it is the first thread of its process.
    pub is_main: bool,
}

/// One system call.
#[derive(Debug, Clone)]
pub struct Call {
    /// The thread that made it.
    pub thread: Pid,
    /// The kernel's name for it, such as `epoll_pwait`; empty for [`Action::Other`].
    pub name: &'static str,
    /// What it does.
    pub action: Action,
    /// When it began. This orders calls; under tracing it says nothing about their speed.
    pub began: Duration,
    /// When it returned, if it did so before the trace ended.
    pub ended: Option<Duration>,
    /// What it returned.
    pub result: Option<Result<u64, Errno>>,
}

impl Call {
    /// The files that this call reported ready, if it is a wait.
    pub fn ready(&self) -> &[Ready] {
        match &self.action {
            Action::Wait { ready, .. } => ready,
            _ => &[],
        }
    }

    /// The file that this call reads, writes, shuts down or closes.
    pub fn touches(&self) -> Option<File> {
        use Action::{Close, Read, Shutdown, Write};
        match self.action {
            Read(file) | Write(file) | Shutdown(file) | Close(file) => Some(file),
            _ => None,
        }
    }

    /// The file on which this call moved at least one byte, in either direction.
    pub fn moved_bytes_on(&self) -> Option<File> {
        match (&self.action, self.result) {
            (Action::Read(file) | Action::Write(file), Some(Ok(1..))) => Some(*file),
            _ => None,
        }
    }
}

/// A family of system calls, with the arguments that show a server's model.
#[derive(Debug, Clone, PartialEq)]
pub enum Action {
    /// Takes a connection from a listener. Holds the new socket, once there is one.
    Accept(Option<File>),
    /// `read`, `recv` and their kin.
    Read(File),
    /// `write`, `send` and their kin.
    Write(File),
    /// Ends one direction of a socket.
    Shutdown(File),
    /// Closes a file.
    Close(File),
    /// Waits for files to become ready.
    Wait {
        /// With which of the three interfaces.
        with: Multiplexer,
        /// For how long at most; `None` is for ever.
        timeout: Option<Duration>,
        /// The files handed to the kernel in this very call. With epoll there are none.
        watched: Vec<File>,
        /// What the kernel reported.
        ready: Vec<Ready>,
    },
    /// `epoll_ctl`.
    Control {
        /// What happens to the registration.
        change: Change,
        /// Whose registration it is.
        file: File,
        /// The events and modes asked for.
        flags: EpollFlags,
    },
    /// Asks for the time, on a machine where that takes a system call.
    ReadClock,
    /// Sleeps for a given time.
    Sleep,
    /// Waits on the futex at this address: for a lock, a condition variable or a channel.
    Park(u64),
    /// Wakes threads that are parked at this address.
    Unpark(u64),
    /// Starts a thread or a process, whose id is the result.
    Spawn,
    /// Ends the thread or the process.
    Exit,
    /// Anything else: memory, signals, socket options.
    Other,
}

/// The three ways to wait for many files.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Multiplexer {
    /// `select` or `pselect6`.
    Select,
    /// `poll` or `ppoll`.
    Poll,
    /// `epoll_wait`, `epoll_pwait` or `epoll_pwait2`.
    Epoll,
}

/// The operation of an `epoll_ctl`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Change {
    /// `EPOLL_CTL_ADD`.
    Add,
    /// `EPOLL_CTL_MOD`.
    Modify,
    /// `EPOLL_CTL_DEL`.
    Delete,
}

/// What an fd named at the moment of a call. The number itself is no identity: it is reused.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum File {
    /// A socket, by its inode.
    Socket(u64),
    /// An eventfd, which threads use to wake one another.
    Eventfd,
    /// A timerfd.
    Timerfd,
    /// A pipe, a file on disk, or an fd that is not open.
    Other,
}

/// A file that a wait reported.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Ready {
    /// Which one.
    pub file: File,
    /// Its events, in epoll's terms whichever interface reported them.
    pub events: EpollFlags,
}
