//! Pairs each call's entry with its exit, and keeps the result.

use std::collections::HashMap;
use std::time::Instant;

use nix::errno::Errno;
use nix::libc;
use nix::unistd::Pid;

use super::ptrace::Syscall;
use super::{Call, Trace, decode, tracee};

/// A server that spins must not fill our memory.
const MOST_CALLS: usize = 100_000;

/// Builds a [`Trace`].
pub struct Recorder {
    started: Instant,
    trace: Trace,
    /// The number of each thread's latest call.
    latest: HashMap<Pid, i64>,
    /// The call that each thread is in: its place in the trace, and its arguments.
    open: HashMap<Pid, (usize, [u64; 6])>,
}

impl Recorder {
    pub fn new(started: Instant) -> Self {
        Self { started, trace: Trace::default(), latest: HashMap::new(), open: HashMap::new() }
    }

    /// Notes a thread that was there before us, and the call that we are about to interrupt.
    pub fn found(&mut self, thread: Pid) {
        self.describe(thread);
        self.latest.extend(tracee::current_call(thread).map(|number| (thread, number)));
    }

    pub fn record(&mut self, thread: Pid, syscall: Syscall) {
        match syscall {
            Syscall::Entry { .. } if self.trace.calls.len() == MOST_CALLS => {
                self.trace.truncated = true;
            }
            Syscall::Entry { number, args } => self.enter(thread, number, args),
            Syscall::Exit(result) => self.leave(thread, result),
            Syscall::Neither => {}
        }
    }

    pub fn finish(self) -> Trace {
        self.trace
    }

    fn enter(&mut self, thread: Pid, number: i64, args: [u64; 6]) {
        if !self.trace.threads.contains_key(&thread) {
            self.describe(thread);
        }
        // An interrupted poll or sleep goes on under another number, with the same arguments.
        let latest = self.latest.entry(thread).or_insert(number);
        if number != libc::SYS_restart_syscall {
            *latest = number;
        }
        let (name, action) = decode::entry(thread, *latest, args);
        let began = self.started.elapsed();
        self.open.insert(thread, (self.trace.calls.len(), args));
        self.trace.calls.push(Call { thread, name, action, began, ended: None, result: None });
    }

    fn leave(&mut self, thread: Pid, result: Result<u64, Errno>) {
        let Some((index, args)) = self.open.remove(&thread) else {
            return;
        };
        let call = &mut self.trace.calls[index];
        call.ended = Some(self.started.elapsed());
        call.result = Some(result);
        if let Ok(value) = result {
            decode::exit(thread, &mut call.action, args, value);
        }
        // A new thread bears its parent's name until it sets its own.
        if self.latest[&thread] == libc::SYS_prctl {
            self.describe(thread);
        }
    }

    fn describe(&mut self, thread: Pid) {
        self.trace.threads.extend(tracee::describe(thread).map(|about| (thread, about)));
    }
}
