//! The Dispatcher: owns the handlers, runs the loop, and takes each event to the right callback.

use std::io;
use std::os::fd::AsFd;
use std::sync::Arc;

use common::catch_panic;

use crate::clock::Moment;
use crate::demultiplexer::{Demultiplexer, Event, Interest};
use crate::handle::{Handle, Task, WorkGuard};
use crate::handler::{Action, Handler};
use crate::mailbox::Mailbox;
use crate::timers::Timers;
use crate::token::{Slab, Token};

/// The mailbox has no entry. No slab grows large enough to issue this token.
const MAILBOX: Token = Token::from_bits(u64::MAX);

/// An event loop.
pub struct Dispatcher {
    demultiplexer: Demultiplexer,
    entries: Slab<Entry>,
    /// Handlers removed during this batch. They keep their fds open until it ends, so no fd
    /// number changes hands while events that were meant for its old owner are still about.
    removed: Vec<Box<dyn Handler>>,
    timers: Timers,
    mailbox: Arc<Mailbox<Task>>,
    work_guards: usize,
    stopped: bool,
}

struct Entry {
    /// Empty while the handler is running a callback.
    handler: Option<Box<dyn Handler>>,
    /// What the kernel was last told.
    interest: Interest,
}

impl Dispatcher {
    /// A loop with no handlers yet.
    pub fn new() -> io::Result<Self> {
        let (demultiplexer, mailbox) = (Demultiplexer::new()?, Mailbox::new()?);
        demultiplexer.register(mailbox.as_fd(), MAILBOX, Interest::READ)?;
        Ok(Self {
            demultiplexer,
            entries: Slab::with_capacity(64),
            removed: Vec::new(),
            timers: Timers::with_capacity(64),
            mailbox: Arc::new(mailbox),
            work_guards: 0,
            stopped: false,
        })
    }

    /// Takes over `handler`, and calls it whenever its fd is ready for `interest`.
    pub fn register(&mut self, handler: Box<dyn Handler>, interest: Interest) -> io::Result<Token> {
        let token = self.entries.insert(Entry { handler: None, interest });
        if let Err(error) = self.demultiplexer.register(handler.as_fd(), token, interest) {
            self.entries.remove(token);
            return Err(error);
        }
        self.put_back(token, handler);
        Ok(token)
    }

    /// Changes another handler's interest. To change its own, a callback returns [`Action::Watch`].
    pub fn modify(&mut self, token: Token, interest: Interest) -> io::Result<()> {
        let Some(Entry { handler: Some(handler), interest: current }) = self.entries.get_mut(token)
        else {
            return Err(io::ErrorKind::NotFound.into());
        };
        // Most requests leave the interest as it was, and then the kernel need not hear of it.
        if *current != interest {
            self.demultiplexer.modify(handler.as_fd(), token, interest)?;
            *current = interest;
        }
        Ok(())
    }

    /// Ends a handler's events at once, and drops it when this batch is over.
    pub fn remove(&mut self, token: Token) {
        self.timers.cancel(token);
        if let Some(handler) = self.entries.remove(token).and_then(|entry| entry.handler) {
            self.retire(handler);
        }
    }

    /// Returns a function that any thread can call to have the loop call `token`'s `on_wake`. It
    /// does nothing if the handler is gone by then.
    pub fn waker(&self, token: Token) -> impl FnOnce() + Send + use<> {
        let handle = self.handle();
        move || {
            handle.post(move |dispatcher| dispatcher.call(token, Handler::on_wake));
        }
    }

    /// A way for other threads to reach this loop.
    pub fn handle(&self) -> Handle {
        Handle::new(&self.mailbox)
    }

    /// Keeps [`Self::run`] from returning for want of handlers, until the guard is dropped.
    pub fn work_guard(&mut self) -> WorkGuard {
        self.work_guards += 1;
        WorkGuard::new(self.handle())
    }

    pub(crate) fn release_work_guard(&mut self) {
        self.work_guards -= 1;
    }

    /// Asks every handler to finish what it owes and leave.
    pub fn wind_down(&mut self) {
        for token in self.entries.tokens() {
            self.call(token, Handler::on_wind_down);
        }
    }

    /// Makes [`Self::run`] return after this batch, whatever the handlers still owe.
    pub fn stop(&mut self) {
        self.stopped = true;
    }

    /// Waits and dispatches until it is stopped, or has no handler, work guard or task left.
    pub fn run(&mut self) -> io::Result<()> {
        let mut events = Vec::new();
        while !self.stopped {
            if self.entries.is_empty() && self.work_guards == 0 {
                // There is nothing to wait for, unless a task that is posted already adds something.
                self.removed.clear();
                if self.read_mail() == 0 {
                    break;
                }
                continue;
            }
            // There is no ticking: the soonest deadline is how long we may sleep.
            let timeout = self.timers.next_deadline().map(Moment::time_left);
            self.demultiplexer.wait(&mut events, timeout)?;
            for event in events.drain(..) {
                self.dispatch(event);
            }
            self.fire_timers();
            self.removed.clear();
        }
        Ok(())
    }

    fn dispatch(&mut self, event: Event) {
        let token = event.token;
        if token == MAILBOX {
            self.read_mail();
            return;
        }
        // A hang-up can arrive with the last request, so reading comes first. If anything is
        // wrong, the read or the write will say so.
        if event.readable {
            self.call(token, Handler::on_readable);
        }
        if event.writable {
            self.call(token, Handler::on_writable);
        }
        if event.failed && !event.readable && !event.writable {
            self.call(token, Handler::on_error);
        }
    }

    fn fire_timers(&mut self) {
        let now = Moment::now();
        while let Some(token) = self.timers.pop_due(now) {
            self.call(token, Handler::on_deadline);
        }
    }

    /// Runs the tasks that have been posted, and returns how many there were.
    fn read_mail(&mut self) -> usize {
        let tasks = self.mailbox.receive();
        let count = tasks.len();
        for task in tasks {
            // One task's panic is no reason to drop every connection on this loop.
            let _ = catch_panic(|| task(self));
        }
        count
    }

    /// Runs one callback. The handler leaves its entry meanwhile, which is what lets the callback
    /// borrow the whole dispatcher.
    fn call(&mut self, token: Token, callback: Callback) {
        // An earlier callback in this batch may have removed the handler that this event is for.
        let Some(mut handler) = self.take(token) else {
            return;
        };
        let action = catch_panic(|| callback(handler.as_mut(), self, token)).unwrap_or_else(Err);
        self.put_back(token, handler);
        if let Err(error) = action.and_then(|action| self.apply(token, action)) {
            self.fail(token, &error);
        }
    }

    fn apply(&mut self, token: Token, action: Action) -> io::Result<()> {
        match action {
            Action::Keep => {}
            Action::Watch(interest) => self.modify(token, interest)?,
            Action::Remove => self.remove(token),
        }
        Ok(())
    }

    fn fail(&mut self, token: Token, error: &io::Error) {
        log::debug!("a handler failed: {error}");
        self.remove(token);
    }

    fn take(&mut self, token: Token) -> Option<Box<dyn Handler>> {
        self.entries.get_mut(token)?.handler.take()
    }

    fn put_back(&mut self, token: Token, handler: Box<dyn Handler>) {
        match self.entries.get_mut(token) {
            Some(entry) => {
                self.timers.set(token, handler.deadline());
                entry.handler = Some(handler);
            }
            // It was removed while it was out.
            None => self.retire(handler),
        }
    }

    fn retire(&mut self, handler: Box<dyn Handler>) {
        if let Err(error) = self.demultiplexer.remove(handler.as_fd()) {
            log::warn!("cannot stop watching an fd: {error}");
        }
        self.removed.push(handler);
    }
}

/// Any of [`Handler`]'s methods.
type Callback = fn(&mut (dyn Handler + 'static), &mut Dispatcher, Token) -> io::Result<Action>;
