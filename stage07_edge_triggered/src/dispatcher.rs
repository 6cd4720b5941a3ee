//! The Dispatcher: one loop, which accepts its own clients and serves them in turn.
//!
//! It knows the three kinds of fd that it watches, so there is no `Handler` trait, and no box per
//! connection: the clients lie side by side in the slab.

use std::io;
use std::os::fd::AsFd;
use std::sync::Arc;
use std::time::Duration;

use common::Protocol;

use crate::acceptor::{Acceptor, LISTENER};
use crate::client::{Action, Client, Settings, Shared};
use crate::clock::Moment;
use crate::connection::Connection;
use crate::demultiplexer::{Demultiplexer, Event};
use crate::mailbox::Mailbox;
use crate::timers::Timers;
use crate::token::{Slab, Token};

/// The mailbox has no entry. No slab grows large enough to issue this token.
const MAILBOX: Token = Token::from_bits(u64::MAX);

/// Fewer would spread a burst more evenly, but leave it queued for longer behind busy loops.
const ACCEPTS_PER_TURN: usize = 8;

/// Memory that has not been touched costs nothing, whereas a table that doubles its way up leaves
/// its smaller selves behind on the heap.
const EXPECTED_CLIENTS: usize = 1 << 16;

/// What other threads have to tell the loop.
pub enum Message {
    /// This client's job has ended.
    Wake(Token),
    /// Stop accepting, finish what is owed, and return.
    WindDown,
}

/// An event loop.
pub struct Dispatcher<P: Protocol> {
    demultiplexer: Demultiplexer,
    acceptor: Option<Acceptor>,
    protocol: P,
    clients: Slab<Client<P>>,
    /// The clients that have work to do, in the order of their turns. An edge is reported once, so
    /// a client that stops for its budget would otherwise never be heard of again.
    ready: Vec<Token>,
    timers: Timers,
    shared: Shared,
}

impl<P: Protocol> Dispatcher<P> {
    /// A loop with no clients yet.
    pub fn new(acceptor: Acceptor, protocol: P, settings: Settings) -> io::Result<Self> {
        let (demultiplexer, mailbox) = (Demultiplexer::new()?, Mailbox::new()?);
        demultiplexer.register_level(mailbox.as_fd(), MAILBOX)?;
        acceptor.join(&demultiplexer)?;
        Ok(Self {
            demultiplexer,
            acceptor: Some(acceptor),
            protocol,
            clients: Slab::with_capacity(EXPECTED_CLIENTS),
            ready: Vec::new(),
            timers: Timers::with_capacity(EXPECTED_CLIENTS),
            shared: Shared::new(settings, Arc::new(mailbox)),
        })
    }

    /// A way for other threads to reach this loop.
    pub fn mailbox(&self) -> Arc<Mailbox<Message>> {
        Arc::clone(&self.shared.mailbox)
    }

    /// Waits and dispatches until it has wound down and its last client has gone.
    pub fn run(&mut self) -> io::Result<()> {
        let mut events = Vec::new();
        while self.acceptor.is_some() || !self.clients.is_empty() {
            let timeout = self.timeout();
            self.demultiplexer.wait(&mut events, timeout)?;
            for event in events.drain(..) {
                self.dispatch(event)?;
            }
            self.fire_timers();
            self.serve_ready();
        }
        Ok(())
    }

    /// With work in hand we only look for more, and do not sleep.
    fn timeout(&self) -> Option<Duration> {
        if !self.ready.is_empty() {
            return Some(Duration::ZERO);
        }
        self.timers.next_deadline().map(Moment::time_left)
    }

    fn dispatch(&mut self, event: Event) -> io::Result<()> {
        match event.token {
            MAILBOX => self.read_mail()?,
            LISTENER => {
                self.accept_up_to(ACCEPTS_PER_TURN);
                if let Some(acceptor) = &self.acceptor {
                    acceptor.go_to_the_back(&self.demultiplexer)?;
                }
            }
            token => {
                if let Some(client) = self.clients.get_mut(token) {
                    client.connection.note(event);
                }
                if event.failed {
                    // The requests that came before a reset still count.
                    self.serve(token);
                    self.remove(token);
                }
                self.enqueue(token);
            }
        }
        Ok(())
    }

    fn enqueue(&mut self, token: Token) {
        if let Some(client) = self.clients.get_mut(token)
            && !client.connection.queued
        {
            client.connection.queued = true;
            self.ready.push(token);
        }
    }

    /// Gives one turn to each client that is ready. Those that want another join the back.
    fn serve_ready(&mut self) {
        let turns = self.ready.len();
        for turn in 0..turns {
            self.serve(self.ready[turn]);
        }
        self.ready.drain(..turns);
    }

    fn serve(&mut self, token: Token) {
        let Some(client) = self.clients.get_mut(token) else {
            return;
        };
        client.connection.queued = false;
        let action = client.take_turn(token, &mut self.shared);
        self.timers.bring_forward(token, client.deadline(&self.shared));
        match action {
            Ok(Action::Wait) => {}
            Ok(Action::Again) => self.enqueue(token),
            Ok(Action::Remove) => self.remove(token),
            Err(error) => {
                log::debug!("a connection failed: {error}");
                self.remove(token);
            }
        }
    }

    fn fire_timers(&mut self) {
        let now = Moment::now();
        while let Some(token) = self.timers.pop_due(now) {
            let Some(client) = self.clients.get_mut(token) else {
                continue;
            };
            match client.check_timeouts(&self.shared) {
                // Its turn deals with any other deadline, and brings the timer forward again.
                Ok(Some(idle_deadline)) => {
                    self.timers.set(token, idle_deadline);
                    self.enqueue(token);
                }
                Ok(None) | Err(_) => self.remove(token),
            }
        }
    }

    fn read_mail(&mut self) -> io::Result<()> {
        for message in self.shared.mailbox.receive() {
            match message {
                Message::Wake(token) => self.enqueue(token),
                Message::WindDown => self.wind_down()?,
            }
        }
        Ok(())
    }

    fn accept_up_to(&mut self, count: usize) {
        for _ in 0..count {
            let Some(stream) = self.acceptor.as_ref().and_then(Acceptor::accept) else {
                break;
            };
            let connection = Connection::new(stream, &self.protocol);
            if let Err(error) = connection.and_then(|connection| self.register(connection)) {
                log::debug!("dropped a new client: {error}");
            }
        }
    }

    /// The only `epoll_ctl` in a connection's life.
    fn register(&mut self, connection: Connection<P>) -> io::Result<()> {
        let token = self.clients.insert(Client::new(connection));
        self.timers.set(token, Moment::now().after(self.shared.settings.timeouts.idle));
        let client = self.clients.get_mut(token).expect("it was inserted just now");
        let outcome = self.demultiplexer.register_edges(client.connection.as_fd(), token);
        outcome.inspect_err(|_| self.remove(token))
    }

    /// We never duplicate a client's fd, so closing it takes it out of epoll too. And nothing here
    /// names a client by its fd, so it can close in mid-batch: a stale token finds nobody.
    fn remove(&mut self, token: Token) {
        self.timers.cancel(token);
        self.clients.remove(token);
    }

    fn wind_down(&mut self) -> io::Result<()> {
        // Clients in the kernel's queue believe they are connected, and may have sent requests.
        self.accept_up_to(nix::libc::SOMAXCONN as usize);
        if let Some(acceptor) = self.acceptor.take() {
            acceptor.leave(&self.demultiplexer)?;
        }
        self.shared.winding_down = true;
        for token in self.clients.tokens() {
            if let Some(client) = self.clients.get_mut(token) {
                client.read_last();
            }
            self.enqueue(token);
        }
        Ok(())
    }
}
