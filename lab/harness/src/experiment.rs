//! The bench on which the stages' experiments run: a few instruments, and a table for the results.

mod table;

use std::fs::File;
use std::io;
use std::net::{TcpListener, TcpStream};
use std::os::fd::AsRawFd;
use std::os::unix::thread::JoinHandleExt;
use std::thread::JoinHandle;
use std::time::Duration;

use nix::libc::{c_int, rlim_t};
use nix::sys::pthread::pthread_kill;
use nix::sys::resource::{Resource, UsageWho, getrlimit, getrusage, setrlimit};
use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, Signal, sigaction};
use nix::time::ClockId;

pub use table::Table;

/// Both ends of a new TCP connection over loopback, as `(client, server)`.
pub fn connection() -> io::Result<(TcpStream, TcpStream)> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let client = TcpStream::connect(listener.local_addr()?)?;
    Ok((client, listener.accept()?.0))
}

/// The CPU time that the calling thread has used. Unlike the wall clock, it leaves out whatever
/// else the machine is doing.
pub fn cpu_time() -> io::Result<Duration> {
    Ok(ClockId::CLOCK_THREAD_CPUTIME_ID.now()?.into())
}

/// How often the calling thread has gone to sleep: its voluntary context switches.
pub fn sleeps() -> io::Result<usize> {
    Ok(getrusage(UsageWho::RUSAGE_THREAD)?.voluntary_context_switches() as usize)
}

/// Sends `thread` a signal whose handler does nothing and was installed with `SA_RESTART`: the
/// mildest signal there is. A thread that has ended is left alone.
pub fn interrupt<T>(thread: &JoinHandle<T>) -> io::Result<()> {
    extern "C" fn do_nothing(_: c_int) {}

    let handler = SigHandler::Handler(do_nothing);
    let action = SigAction::new(handler, SaFlags::SA_RESTART, SigSet::empty());
    // SAFETY: a handler that does nothing is safe wherever it interrupts.
    unsafe { sigaction(Signal::SIGUSR1, &action) }?;
    match pthread_kill(thread.as_pthread_t() as _, Signal::SIGUSR1) {
        Err(nix::Error::ESRCH) => Ok(()),
        result => Ok(result?),
    }
}

/// Keeps the whole process short of file descriptors until it is dropped.
pub struct FdShortage {
    soft: rlim_t,
    hard: rlim_t,
}

impl FdShortage {
    /// Lowers the limit, so that at most `room` more descriptors can be opened.
    pub fn leaving(room: usize) -> io::Result<Self> {
        let (soft, hard) = getrlimit(Resource::RLIMIT_NOFILE)?;
        // The limit is on a descriptor's number, and a new one always gets the lowest that is free.
        let lowest_free = File::open("/dev/null")?.as_raw_fd() as rlim_t;
        setrlimit(Resource::RLIMIT_NOFILE, lowest_free + room as rlim_t, hard)?;
        Ok(Self { soft, hard })
    }
}

impl Drop for FdShortage {
    fn drop(&mut self) {
        setrlimit(Resource::RLIMIT_NOFILE, self.soft, self.hard)
            .expect("a process may raise its soft limit up to its hard limit");
    }
}
