//! One loop's share in the listener.

use std::io;
use std::net::TcpStream;
use std::os::fd::AsFd;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crate::demultiplexer::Demultiplexer;
use crate::listener::Listener;
use crate::token::Token;

/// The listener has no entry. No slab grows large enough to issue this token.
pub const LISTENER: Token = Token::from_bits(u64::MAX - 1);

/// Every loop has a clone, and the listener closes when the last is dropped.
#[derive(Clone)]
pub struct Acceptor {
    /// The kernel lets one thread accept at a time anyway. Our lock is for the reserve fd: while
    /// one loop has given it up, another's accept must not take its number.
    listener: Arc<Mutex<Listener>>,
}

impl Acceptor {
    pub fn new(listener: Listener) -> Self {
        Self { listener: Arc::new(Mutex::new(listener)) }
    }

    pub fn accept(&self) -> Option<TcpStream> {
        self.lock().accept()
    }

    /// Joins the line of loops that wait for a client.
    pub fn join(&self, demultiplexer: &Demultiplexer) -> io::Result<()> {
        demultiplexer.register_exclusive(self.lock().as_fd(), LISTENER)
    }

    pub fn leave(&self, demultiplexer: &Demultiplexer) -> io::Result<()> {
        demultiplexer.remove(self.lock().as_fd())
    }

    /// The kernel wakes the first idle loop in the line, which would always be the same one.
    pub fn go_to_the_back(&self, demultiplexer: &Demultiplexer) -> io::Result<()> {
        if Arc::strong_count(&self.listener) == 1 {
            return Ok(());
        }
        self.leave(demultiplexer)?;
        self.join(demultiplexer)
    }

    fn lock(&self) -> MutexGuard<'_, Listener> {
        self.listener.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
