//! The Demultiplexer: waits on many fds at once and reports Events. It knows nothing of handlers.

use std::io;
use std::os::fd::BorrowedFd;
use std::time::Duration;

use nix::errno::Errno;
use nix::sys::epoll::{Epoll, EpollCreateFlags, EpollEvent, EpollFlags, EpollTimeout};

use crate::token::Token;

/// If more fds than this are ready, the kernel reports the others first next time.
const EVENTS_PER_WAIT: usize = 1024;

/// What happened, and to whom. Any mix of these can arrive together.
#[derive(Clone, Copy, Debug)]
pub struct Event {
    /// The token that the fd was registered with.
    pub token: Token,
    /// A read would not block: there is data, or EOF, or an error to collect.
    pub readable: bool,
    /// A write would not block.
    pub writable: bool,
    /// An EOF or TCP's urgent mark has come. A read stops short of either, with more to follow.
    pub more_than_data: bool,
    /// The connection is broken.
    pub failed: bool,
}

impl From<&EpollEvent> for Event {
    fn from(event: &EpollEvent) -> Self {
        let flags = event.events();
        Self {
            token: Token::from_bits(event.data()),
            readable: flags.contains(EpollFlags::EPOLLIN),
            writable: flags.contains(EpollFlags::EPOLLOUT),
            more_than_data: flags.intersects(EpollFlags::EPOLLRDHUP | EpollFlags::EPOLLPRI),
            failed: flags.contains(EpollFlags::EPOLLERR),
        }
    }
}

/// An epoll instance. The kernel keeps the list of fds, so a wait costs nothing for the quiet ones.
pub struct Demultiplexer {
    epoll: Epoll,
    ready: Vec<EpollEvent>,
}

impl Demultiplexer {
    /// Watches nothing yet.
    pub fn new() -> io::Result<Self> {
        let epoll = Epoll::new(EpollCreateFlags::EPOLL_CLOEXEC)?;
        Ok(Self { epoll, ready: vec![EpollEvent::empty(); EVENTS_PER_WAIT] })
    }

    /// Reports each change in a connection, once. Asking for everything costs nothing while
    /// nothing changes, so the interest never has to be modified.
    pub fn register_edges(&self, fd: BorrowedFd, token: Token) -> io::Result<()> {
        let data = EpollFlags::EPOLLIN | EpollFlags::EPOLLOUT;
        let more_than_data = EpollFlags::EPOLLRDHUP | EpollFlags::EPOLLPRI;
        self.register(fd, token, data | more_than_data | EpollFlags::EPOLLET)
    }

    /// Reports `fd` for as long as it is readable.
    pub fn register_level(&self, fd: BorrowedFd, token: Token) -> io::Result<()> {
        self.register(fd, token, EpollFlags::EPOLLIN)
    }

    /// Like `register_level`, but of all the epoll instances that watch `fd`, only one is woken.
    pub fn register_exclusive(&self, fd: BorrowedFd, token: Token) -> io::Result<()> {
        self.register(fd, token, EpollFlags::EPOLLIN | EpollFlags::EPOLLEXCLUSIVE)
    }

    fn register(&self, fd: BorrowedFd, token: Token, flags: EpollFlags) -> io::Result<()> {
        Ok(self.epoll.add(fd, EpollEvent::new(flags, token.to_bits()))?)
    }

    /// Stops watching `fd`. Closing it does the same only if no duplicate of it is open.
    pub fn remove(&self, fd: BorrowedFd) -> io::Result<()> {
        Ok(self.epoll.delete(fd)?)
    }

    /// Sleeps until something is ready or `timeout` is over, and adds a batch of events, perhaps
    /// none, to `events`.
    pub fn wait(&mut self, events: &mut Vec<Event>, timeout: Option<Duration>) -> io::Result<()> {
        let timeout = timeout.map_or(EpollTimeout::NONE, to_epoll_timeout);
        let count = match self.epoll.wait(&mut self.ready, timeout) {
            // A signal woke us, or Ctrl-Z and `fg` did. Nothing is wrong.
            Err(Errno::EINTR) => 0,
            outcome => outcome?,
        };
        events.extend(self.ready[..count].iter().map(Event::from));
        Ok(())
    }
}

/// epoll counts whole milliseconds, in 31 bits. Rounded down, the last fraction would be a timeout
/// of zero, and the loop would spin through it. A wait that is too long to say is cut to 24 days,
/// after which the loop simply waits again.
fn to_epoll_timeout(timeout: Duration) -> EpollTimeout {
    let millis = timeout.as_nanos().div_ceil(1_000_000);
    EpollTimeout::try_from(millis).unwrap_or(EpollTimeout::MAX)
}
