//! A blocking job that runs on another thread, and that we can give up on.

use std::sync::mpsc::{self, Receiver};

use common::Job;

use crate::clock::Moment;
use crate::pool::{Pool, TaskId};

/// A claim on a job's reply. Dropping it gives up: a job that is still queued is skipped. A thread
/// cannot be interrupted, so one that has started runs on, and its reply is thrown away.
pub struct Ticket {
    pool: Pool,
    task: TaskId,
    reply: Receiver<Option<Vec<u8>>>,
    /// When the job has taken too long.
    pub deadline: Moment,
}

/// How a job ended.
pub enum Outcome {
    /// It finished, with a reply unless it panicked.
    Finished(Option<Vec<u8>>),
    /// Its deadline passed first.
    TimedOut,
}

impl Ticket {
    /// Queues `job`. The thread that runs it calls `wake` once the reply can be collected.
    pub fn submit(
        pool: &Pool,
        job: Job,
        deadline: Moment,
        wake: impl FnOnce() + Send + 'static,
    ) -> Self {
        // A channel per job, so that a late reply can never pass for the next job's.
        let (sender, reply) = mpsc::sync_channel(1);
        let task = pool.execute(move || {
            if sender.send(job.run()).is_ok() {
                wake();
            }
        });
        Self { pool: pool.clone(), task, reply, deadline }
    }

    /// How the job ended, if it has.
    pub fn outcome(&self) -> Option<Outcome> {
        match self.reply.try_recv() {
            Ok(reply) => Some(Outcome::Finished(reply)),
            Err(_) => (self.deadline <= Moment::now()).then_some(Outcome::TimedOut),
        }
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        self.pool.cancel(self.task);
    }
}
