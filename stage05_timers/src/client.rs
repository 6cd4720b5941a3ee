//! A connection's handler. The loop only passes it on: a worker reads, responds and writes.

use std::cell::RefCell;
use std::net::TcpStream;
use std::os::fd::{AsFd, BorrowedFd};
use std::time::Duration;
use std::{io, mem};

use common::flags::Timeouts;
use common::{Job, Notice, Protocol};

use crate::clock::Moment;
use crate::connection::{Connection, READ_SIZE};
use crate::demultiplexer::Interest;
use crate::dispatcher::Dispatcher;
use crate::handler::{Action, Handler};
use crate::jobs::{Outcome, Ticket};
use crate::pool::Pool;
use crate::token::Token;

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
    connection: Connection<P>,
    /// Whether the event that sent us to a worker said that there is something to read.
    readable: bool,
    settings: Settings,
    /// A job that a worker came across, on its way back to the loop.
    job: Option<Job>,
    /// The job that we are waiting for. Until it ends we stay on the loop, within a timer's reach.
    ticket: Option<Ticket>,
}

impl<P: Protocol> Client<P> {
    /// Has `dispatcher` serve `protocol` on `stream`, which must be nonblocking.
    pub fn start(
        stream: TcpStream,
        protocol: &P,
        settings: Settings,
        dispatcher: &mut Dispatcher,
    ) -> io::Result<()> {
        let client = Self {
            connection: Connection::new(stream, protocol)?,
            readable: false,
            settings,
            job: None,
            ticket: None,
        };
        let interest = Interest { once: true, ..Interest::READ };
        dispatcher.register(Box::new(client), interest)?;
        Ok(())
    }

    /// Answers what has been read, and writes at once: waiting to be told that the socket is
    /// writable would cost two interest changes and a trip round the loop on every request.
    fn respond(&mut self) -> io::Result<()> {
        // A worker that ran the job itself could not be timed out, so the job goes to the loop.
        self.job = self.connection.respond();
        self.connection.write()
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
            return Ok(self.next_action());
        }
        self.connection.refresh_heartbeat()?;
        Ok(if self.idle_deadline() <= Moment::now() { Action::Remove } else { Action::Keep })
    }

    fn next_action(&self) -> Action {
        if self.connection.is_finished() {
            return Action::Remove;
        }
        Action::Watch(Interest {
            read: self.connection.wants_read(),
            write: self.connection.wants_write(),
            once: true,
        })
    }
}

impl<P: Protocol> Handler for Client<P> {
    fn on_readable(&mut self, dispatcher: &mut Dispatcher, token: Token) -> io::Result<Action> {
        // A timer can lend us out while the fd is armed, so this event may be from before then.
        self.readable = self.connection.wants_read();
        self.on_writable(dispatcher, token)
    }

    fn on_writable(&mut self, _: &mut Dispatcher, _: Token) -> io::Result<Action> {
        if self.ticket.is_none() {
            return Ok(Action::Lend);
        }
        self.connection.write()?;
        Ok(self.next_action())
    }

    fn deadline(&self) -> Moment {
        match &self.ticket {
            Some(ticket) => ticket.deadline,
            None => self.idle_deadline().min(self.request_deadline()),
        }
    }

    fn on_deadline(&mut self, dispatcher: &mut Dispatcher, token: Token) -> io::Result<Action> {
        if self.ticket.is_some() {
            return self.on_wake(dispatcher, token);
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

    fn on_wake(&mut self, _: &mut Dispatcher, _: Token) -> io::Result<Action> {
        Ok(if self.collect_job() { Action::Lend } else { Action::Keep })
    }

    fn on_worker(&mut self) -> io::Result<()> {
        if mem::take(&mut self.readable) {
            SCRATCH.with_borrow_mut(|scratch| self.connection.read(scratch))?;
        }
        self.respond()
    }

    fn on_return(&mut self, dispatcher: &mut Dispatcher, token: Token) -> io::Result<Action> {
        if let Some(job) = self.job.take() {
            self.submit_job(job, dispatcher.waker(token));
        }
        Ok(self.next_action())
    }
}

impl<P: Protocol> AsFd for Client<P> {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.connection.as_fd()
    }
}
