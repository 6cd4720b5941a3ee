//! Accepting without blocking, even when the process has run out of fds.

use std::io::{self, Write};
use std::net::{TcpListener, TcpStream};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Once;
use std::thread;
use std::time::Duration;

use nix::errno::Errno;
use nix::sys::socket::{SockFlag, accept4};

/// A nonblocking listening socket.
pub struct Listener {
    socket: TcpListener,
    /// An fd that we hold only so as to have one to give up.
    reserve: Option<OwnedFd>,
    refusal: Option<&'static [u8]>,
}

impl Listener {
    /// `refusal` is what to say to a client for whom there is no room.
    pub fn new(socket: TcpListener, refusal: Option<&'static [u8]>) -> io::Result<Self> {
        socket.set_nonblocking(true)?;
        let reserve = Some(socket.try_clone()?.into());
        Ok(Self { socket, reserve, refusal })
    }

    /// Returns the next client's socket, already nonblocking, if there is one to serve just now.
    pub fn accept(&mut self) -> Option<TcpStream> {
        match self.accept_raw() {
            Ok(stream) => return Some(stream),
            Err(Errno::EAGAIN) => {}
            Err(Errno::EMFILE | Errno::ENFILE) => self.shed(),
            // One client's trouble, such as a reset while it was queued. The listener is fine.
            Err(errno) => log::debug!("cannot accept: {errno}"),
        }
        None
    }

    /// Turns a client away. The first time, the log says why.
    pub fn refuse(&self, mut stream: TcpStream, reason: &str) {
        static WARNING: Once = Once::new();
        WARNING.call_once(|| log::warn!("refusing clients: {reason}"));
        if let Some(refusal) = self.refusal {
            // A courtesy: the socket closes whether or not this works.
            let _ = stream.write_all(refusal);
        }
    }

    fn accept_raw(&self) -> nix::Result<TcpStream> {
        accept4(&self.socket, SockFlag::SOCK_NONBLOCK | SockFlag::SOCK_CLOEXEC).map(TcpStream::from)
    }

    /// A client that we cannot accept stays queued, so the listener stays ready and the loop
    /// spins. Giving up the reserve makes room to take that client off the queue and close it.
    fn shed(&mut self) {
        self.reserve = None;
        if let Ok(stream) = self.accept_raw() {
            self.refuse(stream, "out of file descriptors (see ulimit -n)");
        }
        self.reserve = self.socket.try_clone().ok().map(OwnedFd::from);
        if self.reserve.is_none() {
            // Another thread took the fd. Stalling the loop is bad, but spinning it is worse.
            thread::sleep(Duration::from_millis(10));
        }
    }
}

impl AsFd for Listener {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}
