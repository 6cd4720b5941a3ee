//! Several loops, each on a thread of its own.

use std::io;
use std::sync::Arc;
use std::thread::{self, JoinHandle};

use common::Protocol;

use crate::dispatcher::{Dispatcher, Message};
use crate::mailbox::Mailbox;

/// A pool of running loops. Nothing is handed to them, so all that is left to do is to end them.
#[derive(Default)]
pub struct LoopPool {
    mailboxes: Vec<Arc<Mailbox<Message>>>,
    threads: Vec<JoinHandle<()>>,
}

impl LoopPool {
    /// Runs `dispatcher` on a new thread: first `loop-0`, then `loop-1` and so on.
    pub fn add_loop<P: Protocol>(&mut self, mut dispatcher: Dispatcher<P>) -> io::Result<()> {
        let name = format!("loop-{}", self.threads.len());
        self.mailboxes.push(dispatcher.mailbox());
        self.threads.push(thread::Builder::new().name(name).spawn(move || {
            if let Err(error) = dispatcher.run() {
                log::error!("the loop failed: {error}");
            }
        })?);
        Ok(())
    }

    /// The gentle end: each loop lets its clients finish what they owe, then returns.
    pub fn wind_down(&mut self) {
        for mailbox in self.mailboxes.drain(..) {
            mailbox.send(Message::WindDown);
        }
    }

    /// Whether every loop has returned.
    pub fn is_finished(&self) -> bool {
        self.threads.iter().all(JoinHandle::is_finished)
    }

    /// Leaves the loops that are still running to end with the process.
    pub fn abandon(self) {
        // Dropping a thread's handle detaches it.
        drop(self.threads);
    }
}
