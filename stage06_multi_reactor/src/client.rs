//! A connection's handler. It runs on one loop from start to finish; only its jobs go elsewhere.

use std::cell::RefCell;
use std::io;
use std::net::TcpStream;
use std::os::fd::{AsFd, BorrowedFd};
use std::time::Duration;

use common::flags::Timeouts;
use common::{Job, Notice, Protocol};

use crate::balance::Seat;
use crate::clock::Moment;
use crate::connection::{Connection, READ_SIZE};
use crate::demultiplexer::Interest;
use crate::dispatcher::Dispatcher;
use crate::handler::{Action, Handler};
use crate::jobs::{Outcome, Ticket};
use crate::pool::Pool;
use crate::token::Token;

/// No event says that a reply has been delivered, so a client that is winding down looks this often.
const DELIVERY_CHECK: Duration = Duration::from_millis(10);

/// A timer that fires this late shows that the server itself was held up.
const STALL: Duration = Duration::from_millis(100);

thread_local! {
    /// Every read lands here first. A thread reads one socket at a time, so one buffer will do.
    static SCRATCH: RefCell<Vec<u8>> = RefCell::new(vec![0; READ_SIZE]);
}

/// What each client is served with.
#[derive(Clone)]
pub struct Settings {
    /// How long to wait, for what.
    pub timeouts: Timeouts,
    /// Where blocking jobs run.
    pub jobs: Pool,
}

/// Serves a protocol to one client.
pub struct Client<P: Protocol> {
    /// Fields drop in order, so by the time a client sees its socket close, its seat is free.
    _seat: Seat,
    connection: Connection<P>,
    settings: Settings,
    /// The job that we are waiting for.
    ticket: Option<Ticket>,
    winding_down: bool,
}

impl<P: Protocol> Client<P> {
    /// Has `dispatcher` serve `protocol` on `stream`, which must be nonblocking.
    pub fn start(
        stream: TcpStream,
        protocol: &P,
        settings: Settings,
        seat: Seat,
        dispatcher: &mut Dispatcher,
    ) -> io::Result<()> {
        let client = Self {
            _seat: seat,
            connection: Connection::new(stream, protocol)?,
            settings,
            ticket: None,
            winding_down: false,
        };
        dispatcher.register(Box::new(client), Interest::READ)?;
        Ok(())
    }

    /// Answers what has been read, and writes at once: waiting to be told that the socket is
    /// writable would cost two interest changes and a trip round the loop on every request.
    fn respond(&mut self, dispatcher: &Dispatcher, token: Token) -> io::Result<Action> {
        // A job that ran here would stall every client of this loop.
        if let Some(job) = self.connection.respond() {
            self.submit_job(job, dispatcher.waker(token));
        }
        self.connection.write()?;
        self.next_action()
    }

    fn submit_job(&mut self, job: Job, wake: impl FnOnce() + Send + 'static) {
        let deadline = Moment::now().after(self.settings.timeouts.job);
        self.ticket = Some(Ticket::submit(&self.settings.jobs, job, deadline, wake));
    }

    /// Returns whether a job has ended, one way or the other, so that there is a reply to send.
    fn collect_job(&mut self) -> bool {
        let reply = match self.ticket.as_ref().and_then(Ticket::outcome) {
            Some(Outcome::Finished(reply)) => reply,
            Some(Outcome::TimedOut) => P::notice(Notice::JobTimedOut).map(Vec::from),
            None => return false,
        };
        self.ticket = None;
        self.connection.finish_job(reply);
        true
    }

    fn idle_deadline(&self) -> Moment {
        self.connection.heartbeat().after(self.settings.timeouts.idle)
    }

    fn request_deadline(&self) -> Moment {
        let started = self.connection.request_started();
        started.map_or(Moment::NEVER, |started| started.after(self.settings.timeouts.request))
    }

    /// Acts on the request timeout or the idle timeout, if either has really run out.
    fn expire(&mut self) -> io::Result<Action> {
        if self.request_deadline() <= Moment::now() {
            self.connection.close_with(Notice::RequestTimedOut);
            self.connection.write()?;
            return self.next_action();
        }
        self.connection.refresh_heartbeat()?;
        Ok(if self.idle_deadline() <= Moment::now() { Action::Remove } else { Action::Keep })
    }

    fn next_action(&mut self) -> io::Result<Action> {
        if self.connection.is_finished() || (self.winding_down && self.connection.wind_down()?) {
            return Ok(Action::Remove);
        }
        Ok(Action::Watch(Interest {
            read: self.connection.wants_read(),
            write: self.connection.wants_write(),
        }))
    }
}

impl<P: Protocol> Handler for Client<P> {
    fn on_readable(&mut self, dispatcher: &mut Dispatcher, token: Token) -> io::Result<Action> {
        // The event may be from before `read_last`, earlier in this batch.
        if self.connection.wants_read() {
            SCRATCH.with_borrow_mut(|scratch| self.connection.read(scratch))?;
        }
        self.respond(dispatcher, token)
    }

    fn on_writable(&mut self, dispatcher: &mut Dispatcher, token: Token) -> io::Result<Action> {
        self.respond(dispatcher, token)
    }

    fn deadline(&self) -> Moment {
        match &self.ticket {
            Some(ticket) => ticket.deadline,
            None if self.winding_down => Moment::now().after(DELIVERY_CHECK),
            None => self.idle_deadline().min(self.request_deadline()),
        }
    }

    fn on_deadline(&mut self, dispatcher: &mut Dispatcher, token: Token) -> io::Result<Action> {
        if self.ticket.is_some() {
            return self.on_wake(dispatcher, token);
        }
        if self.winding_down {
            return self.next_action();
        }
        // Do not blame the client if it is we who are late.
        if self.connection.is_behind() {
            if self.request_deadline().after(STALL) <= Moment::now() {
                self.connection.restart_request_clock();
            }
            return self.on_readable(dispatcher, token);
        }
        self.expire()
    }

    fn on_wake(&mut self, dispatcher: &mut Dispatcher, token: Token) -> io::Result<Action> {
        if self.collect_job() { self.respond(dispatcher, token) } else { Ok(Action::Keep) }
    }

    fn on_wind_down(&mut self, _: &mut Dispatcher, _: Token) -> io::Result<Action> {
        self.winding_down = true;
        self.connection.read_last();
        self.next_action()
    }
}

impl<P: Protocol> AsFd for Client<P> {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.connection.as_fd()
    }
}
