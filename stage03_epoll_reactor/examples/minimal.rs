//! The whole Reactor idea on one page: an echo server as tutorials usually write it.
//!
//! Run it with an address, or with none for 127.0.0.1:9000, and talk to it with `nc`. It works,
//! and it will pass any quick test. **Do not copy it.** It has three faults, marked below and
//! shown by the tests in `minimal/faults.rs`:
//!
//! 1. It loses bytes. A write may take only part of the reply, or none; the rest is thrown away.
//! 2. It dies when a signal interrupts its wait. Ctrl-Z and `fg` are enough.
//! 3. It dies when it runs out of file descriptors, and takes every client with it.
//!
//! The stage's `src/` is the same idea without them.

use std::collections::HashMap;
use std::io::{self, ErrorKind, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::os::fd::{AsFd, AsRawFd};

use nix::sys::epoll::{Epoll, EpollCreateFlags, EpollEvent, EpollFlags, EpollTimeout};

/// Knows what to do when one file descriptor is ready, and nothing about waiting.
trait Handler: AsFd {
    fn on_readable(&mut self) -> io::Result<Action>;
}

/// What a handler wants the reactor to do next.
enum Action {
    Keep,
    Register(Box<dyn Handler>),
    Remove,
}

/// Knows how to wait and whom to call, and nothing about sockets.
struct Reactor {
    epoll: Epoll,
    handlers: HashMap<u64, Box<dyn Handler>>,
}

impl Reactor {
    fn register(&mut self, handler: Box<dyn Handler>) -> io::Result<()> {
        // The kernel hands this number back with every event. It is how we find the handler.
        let token = handler.as_fd().as_raw_fd() as u64;
        let interest = EpollEvent::new(EpollFlags::EPOLLIN, token);
        self.epoll.add(handler.as_fd(), interest)?;
        self.handlers.insert(token, handler);
        Ok(())
    }

    fn run(&mut self) -> io::Result<()> {
        let mut events = [EpollEvent::empty(); 64];
        loop {
            // Fault 2: EINTR is not a failure, but `?` makes it one.
            let ready = self.epoll.wait(&mut events, EpollTimeout::NONE)?;
            for token in events[..ready].iter().map(EpollEvent::data) {
                let handler = self.handlers.get_mut(&token).expect("it was registered");
                match handler.on_readable()? {
                    Action::Keep => {}
                    Action::Register(handler) => self.register(handler)?,
                    // Dropping the handler closes its socket, which takes it out of the epoll set.
                    Action::Remove => drop(self.handlers.remove(&token)),
                }
            }
        }
    }
}

/// A listener is readable when a client is waiting to be accepted.
impl Handler for TcpListener {
    fn on_readable(&mut self) -> io::Result<Action> {
        // Fault 3: EMFILE is one client too many, but `?` makes it the end of them all.
        let (socket, _) = self.accept()?;
        socket.set_nonblocking(true)?;
        Ok(Action::Register(Box::new(socket)))
    }
}

/// A connection is readable when it has bytes, or has ended.
impl Handler for TcpStream {
    fn on_readable(&mut self) -> io::Result<Action> {
        let mut buffer = [0; 4096];
        Ok(match self.read(&mut buffer) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => Action::Keep,
            Ok(0) | Err(_) => Action::Remove,
            Ok(count) => {
                // Fault 1: the result says how many bytes were taken, and nobody looks.
                let _ = self.write(&buffer[..count]);
                Action::Keep
            }
        })
    }
}

fn serve(listener: TcpListener) -> io::Result<()> {
    listener.set_nonblocking(true)?;
    let mut reactor =
        Reactor { epoll: Epoll::new(EpollCreateFlags::EPOLL_CLOEXEC)?, handlers: HashMap::new() };
    reactor.register(Box::new(listener))?;
    reactor.run()
}

fn main() -> io::Result<()> {
    let address = std::env::args().nth(1);
    let listener = TcpListener::bind(address.as_deref().unwrap_or("127.0.0.1:9000"))?;
    println!("listening on {}", listener.local_addr()?);
    serve(listener)
}

#[cfg(test)]
#[path = "minimal/faults.rs"]
mod faults;
