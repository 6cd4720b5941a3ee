//! Stage 3: a level-triggered epoll reactor.
//!
//! The kernel now keeps the list of fds, and a wait returns only those that are ready. The loop
//! is split into the Reactor's four roles: a [`Demultiplexer`] turns readiness into [`Event`]s,
//! and a [`Dispatcher`] takes each one to its [`Handler`]. There is still one thread, so a
//! callback that blocks stalls every client.
//!
//! The reactor works with any fd that epoll can watch:
//!
//! ```
//! use std::io::{self, Read, Write};
//! use std::os::fd::{AsFd, BorrowedFd};
//! use std::os::unix::net::UnixStream;
//!
//! use stage03_epoll_reactor::{Action, Dispatcher, Handler, Interest, Token};
//!
//! /// Answers one byte with the next in the alphabet, then leaves.
//! struct Successor(UnixStream);
//!
//! impl AsFd for Successor {
//!     fn as_fd(&self) -> BorrowedFd<'_> {
//!         self.0.as_fd()
//!     }
//! }
//!
//! impl Handler for Successor {
//!     fn on_readable(&mut self, _: &mut Dispatcher, _: Token) -> io::Result<Action> {
//!         let mut byte = [0];
//!         self.0.read_exact(&mut byte)?;
//!         self.0.write_all(&[byte[0] + 1])?;
//!         Ok(Action::Remove)
//!     }
//! }
//!
//! let (mut ours, theirs) = UnixStream::pair()?;
//! theirs.set_nonblocking(true)?;
//! let mut dispatcher = Dispatcher::new()?;
//! dispatcher.register(Box::new(Successor(theirs)), Interest::READ)?;
//!
//! ours.write_all(b"a")?;
//! dispatcher.run()?; // Returns when no handler is left.
//! assert_eq!(io::read_to_string(ours)?, "b");
//! # io::Result::Ok(())
//! ```

mod acceptor;
mod client;
mod connection;
mod demultiplexer;
mod dispatcher;
mod handler;
mod listener;
mod token;

use std::ffi::OsString;
use std::net::TcpListener;
use std::process::ExitCode;

use common::{Model, Notice, Protocol};

pub use crate::acceptor::Acceptor;
pub use crate::client::Client;
pub use crate::demultiplexer::{Demultiplexer, Event, Interest};
pub use crate::dispatcher::Dispatcher;
pub use crate::handler::{Action, Handler};
pub use crate::listener::Listener;
pub use crate::token::{Slab, Token};

/// Stage 3: a level-triggered epoll reactor
#[derive(clap::Args)]
pub struct Server {}

impl Model for Server {
    const NAME: &str = env!("CARGO_PKG_NAME");

    fn serve<P: Protocol>(self, listener: TcpListener, protocol: P) -> anyhow::Result<()> {
        let address = listener.local_addr()?;
        let listener = Listener::new(listener, P::notice(Notice::TooManyClients))?;
        let mut dispatcher = Dispatcher::new()?;
        let acceptor = Acceptor::new(listener, move |stream, dispatcher| {
            Client::start(stream, &protocol, dispatcher)
        });
        dispatcher.register(Box::new(acceptor), Interest::READ)?;
        common::announce(address)?;
        Ok(dispatcher.run()?)
    }
}

/// Runs this stage as a program. `args` starts with the program's name.
pub fn main(args: Vec<OsString>) -> ExitCode {
    common::main::<Server>(args)
}
