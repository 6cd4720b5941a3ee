//! A connection's turn on its loop: its budget, its job and its deadlines.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use common::flags::Timeouts;
use common::{Job, Notice, Protocol};

use crate::buffers::Buffers;
use crate::clock::Moment;
use crate::connection::Connection;
use crate::dispatcher::Message;
use crate::jobs::{Outcome, Ticket};
use crate::mailbox::Mailbox;
use crate::pool::Pool;
use crate::token::Token;

/// The budget: a turn reads, responds and writes at most this often. A client that sends as fast
/// as we read never runs dry, so draining without a limit would starve all the others.
const ROUNDS_PER_TURN: usize = 2;

/// No event says that a reply has been delivered, so a client that is winding down looks this often.
const DELIVERY_CHECK: Duration = Duration::from_millis(10);

/// A timer that fires this late shows that the server itself was held up.
const STALL: Duration = Duration::from_millis(100);

/// What each client is served with.
#[derive(Clone)]
pub struct Settings {
    /// How long to wait, for what.
    pub timeouts: Timeouts,
    /// Where blocking jobs run.
    pub jobs: Pool,
}

/// What the clients of one loop share, so that none needs a copy.
pub struct Shared {
    pub settings: Settings,
    pub mailbox: Arc<Mailbox<Message>>,
    pub winding_down: bool,
    lent: Buffers,
    spare: Option<Box<Unfinished>>,
}

impl Shared {
    pub fn new(settings: Settings, mailbox: Arc<Mailbox<Message>>) -> Self {
        Self { settings, mailbox, winding_down: false, lent: Buffers::to_lend(), spare: None }
    }
}

/// What a client wants after its turn.
pub enum Action {
    /// Nothing until the next event.
    Wait,
    /// Another turn, after the others have had theirs.
    Again,
    /// Close the connection.
    Remove,
}

/// Serves a protocol to one client. This is all the memory that an idle one takes.
pub struct Client<P: Protocol> {
    pub connection: Connection<P>,
    unfinished: Option<Box<Unfinished>>,
}

/// What a client has to keep between turns, on the rare occasions that there is anything.
#[derive(Default)]
struct Unfinished {
    buffers: Buffers,
    /// The job that we are waiting for.
    ticket: Option<Ticket>,
    /// When the rest of the request in the input is due.
    request_deadline: Option<Moment>,
}

impl<P: Protocol> Client<P> {
    pub fn new(connection: Connection<P>) -> Self {
        Self { connection, unfinished: None }
    }

    /// Does what can be done without waiting, as far as the budget goes.
    pub fn take_turn(&mut self, token: Token, shared: &mut Shared) -> io::Result<Action> {
        let mut own = self.unfinished.take().or_else(|| shared.spare.take()).unwrap_or_default();
        self.collect_job(&mut own);
        let mut action = Action::Again;
        for _ in 0..ROUNDS_PER_TURN {
            let outcome = self.round(&mut own, token, shared);
            // Even after an error: what stayed in the lent buffers would go to the next client.
            own.buffers.keep_leftovers(&mut shared.lent);
            outcome?;
            self.update_request_clock(&mut own, shared);
            action = self.next_action(&own, shared)?;
            if !matches!(action, Action::Again) {
                break;
            }
        }
        if own.buffers.is_empty() && own.ticket.is_none() {
            shared.spare = Some(own);
        } else {
            self.unfinished = Some(own);
        }
        Ok(action)
    }

    /// The deadline of whatever is under way. The idle timeout is not looked at until it may be up.
    pub fn deadline(&self, shared: &Shared) -> Moment {
        let own = self.unfinished.as_deref();
        match own.and_then(|own| own.ticket.as_ref()) {
            Some(ticket) => ticket.deadline,
            None if shared.winding_down => Moment::now().after(DELIVERY_CHECK),
            None => own.and_then(|own| own.request_deadline).unwrap_or(Moment::NEVER),
        }
    }

    /// Acts on the request timeout if it has run out. Returns when the idle timeout will, or `None`
    /// if it has. Timers are not moved when a client makes progress, so often nothing is due.
    pub fn check_timeouts(&mut self, shared: &Shared) -> io::Result<Option<Moment>> {
        let (now, idle) = (Moment::now(), shared.settings.timeouts.idle);
        let mut nothing = Unfinished::default();
        let own = self.unfinished.as_deref_mut().unwrap_or(&mut nothing);
        // Do not blame the client if it is we who are late.
        if own.ticket.is_some() || self.connection.is_behind(&own.buffers.output) {
            own.request_deadline.take_if(|deadline| deadline.after(STALL) <= now);
            return Ok(Some(now.after(idle)));
        }
        if own.request_deadline.take_if(|deadline| *deadline <= now).is_some() {
            self.connection.close_with(Notice::RequestTimedOut, &mut own.buffers.output);
            return Ok(Some(now.after(idle)));
        }
        let deadline = self.connection.heartbeat(&own.buffers.output)?.after(idle);
        Ok((deadline > Moment::now()).then_some(deadline))
    }

    /// For a server that is stopping: takes in the last requests that will be answered.
    pub fn read_last(&mut self) {
        let last = self.connection.read_last();
        if !last.is_empty() {
            self.unfinished.get_or_insert_default().buffers.input.extend(&last);
        }
    }

    /// Reads once, responds and writes once.
    fn round(&mut self, own: &mut Unfinished, token: Token, shared: &mut Shared) -> io::Result<()> {
        if self.connection.can_read(&own.buffers.output) {
            self.connection.read(&mut shared.lent.input)?;
        }
        let (input, output) = own.buffers.or_lent(&mut shared.lent);
        let unanswered = input.len();
        let job = self.connection.respond(input, output);
        if input.len() < unanswered {
            own.request_deadline = None;
        }
        self.connection.write(output)?;
        if let Some(job) = job {
            own.ticket = Some(submit_job(job, token, shared));
        }
        Ok(())
    }

    /// Takes the reply of a job that has ended, one way or the other.
    fn collect_job(&mut self, own: &mut Unfinished) {
        let reply = match own.ticket.as_ref().and_then(Ticket::outcome) {
            Some(Outcome::Finished(reply)) => reply,
            Some(Outcome::TimedOut) => P::notice(Notice::JobTimedOut).map(Vec::from),
            None => return,
        };
        own.ticket = None;
        self.connection.finish_job(reply, &mut own.buffers.output);
    }

    /// More bytes of the same request do not restart the clock, so dripping gains nothing. While
    /// we are not reading, the delay is ours and the clock does not run.
    fn update_request_clock(&self, own: &mut Unfinished, shared: &Shared) {
        if own.buffers.input.is_empty() || !self.connection.wants_read(&own.buffers.output) {
            own.request_deadline = None;
        } else if own.request_deadline.is_none() {
            own.request_deadline = Some(Moment::now().after(shared.settings.timeouts.request));
        }
    }

    fn next_action(&mut self, own: &Unfinished, shared: &Shared) -> io::Result<Action> {
        let (connection, output) = (&mut self.connection, &own.buffers.output);
        if connection.is_finished(output)
            || (shared.winding_down && connection.wind_down(output)?)
        {
            return Ok(Action::Remove);
        }
        Ok(if connection.has_work(output) { Action::Again } else { Action::Wait })
    }
}

fn submit_job(job: Job, token: Token, shared: &Shared) -> Ticket {
    let deadline = Moment::now().after(shared.settings.timeouts.job);
    let mailbox = Arc::clone(&shared.mailbox);
    Ticket::submit(&shared.settings.jobs, job, deadline, move || mailbox.send(Message::Wake(token)))
}
