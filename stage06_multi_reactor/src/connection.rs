//! One client on a nonblocking socket.
//!
//! No thread stays with this client, so no stack remembers where we were. This struct does.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::os::fd::{AsFd, BorrowedFd};

use common::{Buffer, Job, Notice, Pause, Protocol, Session};
use nix::sys::socket::{getsockopt, sockopt};

use crate::clock::Moment;
use crate::tcp_info;

/// The most that one read takes, so that one client's turn is short.
pub const READ_SIZE: usize = 64 * 1024;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    /// Every whole request has been answered.
    Listening,
    /// Requests are waiting for room in the output.
    Backlogged,
    /// Requests are waiting for a job.
    Working,
    /// We have ended the conversation, and are sending the last replies.
    Closing,
    /// We have sent EOF, and are waiting for the client's.
    Draining,
}

/// A socket, the bytes on their way in and out, and the protocol between the two.
pub struct Connection<P: Protocol> {
    stream: TcpStream,
    session: Session<P>,
    input: Buffer,
    output: Buffer,
    phase: Phase,
    /// The client has finished sending. It may well be listening still.
    input_ended: bool,
    /// When a byte last moved, or a job last ended.
    heartbeat: Moment,
    /// When we began to wait for the rest of the request that is in `input`.
    request_started: Option<Moment>,
}

impl<P: Protocol> Connection<P> {
    /// `stream` must be nonblocking.
    pub fn new(stream: TcpStream, protocol: &P) -> io::Result<Self> {
        Ok(Self {
            stream,
            session: Session::open(protocol)?,
            input: Buffer::new(),
            output: Buffer::new(),
            phase: Phase::Listening,
            input_ended: false,
            heartbeat: Moment::now(),
            request_started: None,
        })
    }

    /// Reads once, by way of `scratch`.
    pub fn read(&mut self, scratch: &mut [u8]) -> io::Result<()> {
        match self.stream.read(scratch) {
            Ok(0) => self.input_ended = true,
            // Closing a socket that has unread input resets it, which destroys the replies still
            // on their way. So we go on reading to the end, and discard what we read.
            // That is no heartbeat, or a client could stay for ever by never stopping.
            Ok(_) if matches!(self.phase, Phase::Closing | Phase::Draining) => {}
            Ok(count) => {
                self.input.extend(&scratch[..count]);
                self.heartbeat = Moment::now();
            }
            // Readiness is a hint, not a promise.
            Err(error) if error.kind() == ErrorKind::WouldBlock => {}
            Err(error) => return Err(error),
        }
        Ok(())
    }

    /// Answers what it can. If that brings up a job, run it and call [`Self::finish_job`].
    pub fn respond(&mut self) -> Option<Job> {
        if !matches!(self.phase, Phase::Listening | Phase::Backlogged) {
            return None;
        }
        let unanswered = self.input.len();
        let pause = self.session.respond(&mut self.input, &mut self.output);
        if self.input.len() < unanswered {
            self.request_started = None;
        }
        self.input.shrink();
        match pause {
            Pause::NeedsInput => self.phase = Phase::Listening,
            Pause::OutputFull => self.phase = Phase::Backlogged,
            Pause::Close => self.close(),
            Pause::Job(job) => {
                self.phase = Phase::Working;
                return Some(job);
            }
        }
        None
    }

    /// Takes a job's reply. Without one, the replies that follow would be out of step.
    pub fn finish_job(&mut self, reply: Option<Vec<u8>>) {
        self.heartbeat = Moment::now();
        match reply {
            Some(reply) => {
                self.output.extend(&reply);
                self.phase = Phase::Backlogged;
            }
            None => self.close(),
        }
    }

    /// Writes once. The kernel takes what it has room for, and the rest waits in `output`.
    pub fn write(&mut self) -> io::Result<()> {
        if !self.output.is_empty() {
            match self.stream.write(&self.output) {
                Ok(count) => {
                    self.output.consume(count);
                    self.heartbeat = Moment::now();
                }
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                Err(error) => return Err(error),
            }
            self.output.shrink();
        }
        if self.phase == Phase::Closing && self.output.is_empty() {
            self.stream.shutdown(Shutdown::Write)?;
            self.phase = Phase::Draining;
        }
        self.update_request_clock();
        Ok(())
    }

    /// Backpressure: a client that does not take its replies is not read from. Nor is one that
    /// has sent EOF, because its socket stays readable for ever.
    pub fn wants_read(&self) -> bool {
        let has_use_for_input = match self.phase {
            Phase::Listening => self.session.has_room(&self.output),
            Phase::Backlogged | Phase::Working => false,
            Phase::Closing | Phase::Draining => true,
        };
        has_use_for_input && !self.input_ended
    }

    /// A socket is nearly always writable, so we ask only while we have something to write, or
    /// requests that will give us something.
    pub fn wants_write(&self) -> bool {
        !self.output.is_empty() || self.phase == Phase::Backlogged
    }

    /// Whether the client has said all it will, and has been sent every reply.
    pub fn is_finished(&self) -> bool {
        self.input_ended && !self.wants_write()
    }

    /// When we last saw a byte move, or a job end.
    pub fn heartbeat(&self) -> Moment {
        self.heartbeat
    }

    /// Counts the bytes that the kernel has been sending for us as a heartbeat too.
    pub fn refresh_heartbeat(&mut self) -> io::Result<()> {
        // If it has sent all that we gave it and we have more, the silence is of our making.
        if self.wants_write() && tcp_info::all_delivered(&self.stream)? {
            self.heartbeat = Moment::now();
        }
        self.heartbeat = self.heartbeat.max(tcp_info::last_sent(&self.stream)?);
        Ok(())
    }

    /// Since when the client has kept us waiting for the rest of a request, if it has.
    pub fn request_started(&self) -> Option<Moment> {
        self.request_started
    }

    /// Gives the request that is under way its full time again.
    pub fn restart_request_clock(&mut self) {
        self.request_started = None;
    }

    /// Whether there is input that we would answer, and have not got round to reading.
    pub fn is_behind(&self) -> bool {
        self.phase == Phase::Listening && self.wants_read() && self.stream.peek(&mut [0]).is_ok()
    }

    /// Tells the client why, if the protocol has words for it, and ends the conversation.
    pub fn close_with(&mut self, notice: Notice) {
        self.output.extend(P::notice(notice).unwrap_or_default());
        self.close();
    }

    /// For a server that is stopping: takes in the requests that have arrived. They are the last.
    pub fn read_last(&mut self) {
        let mut last = Vec::new();
        // A client that never stops must not keep us here, and the kernel held no more than this.
        let limit = getsockopt(&self.stream, sockopt::RcvBuf).unwrap_or(0);
        // This ends with EAGAIN, which is expected, or with an error that the next write will meet.
        let _ = (&self.stream).take(limit as u64).read_to_end(&mut last);
        if !last.is_empty() && !self.is_ending() {
            self.input.extend(&last);
            if self.phase == Phase::Listening {
                self.phase = Phase::Backlogged;
            }
        }
    }

    /// After `read_last`: ends the conversation as soon as every request is answered. Returns
    /// whether the socket can close now with no reply lost.
    pub fn wind_down(&mut self) -> io::Result<bool> {
        if self.phase == Phase::Listening {
            self.close();
        }
        if !self.is_ending() || !self.output.is_empty() || !tcp_info::all_delivered(&self.stream)? {
            return Ok(false);
        }
        // If late requests are unread, the close is a reset. This puts an EOF ahead of it.
        let _ = self.stream.shutdown(Shutdown::Write);
        Ok(true)
    }

    fn is_ending(&self) -> bool {
        matches!(self.phase, Phase::Closing | Phase::Draining)
    }

    /// More bytes of the same request do not restart the clock, so dripping gains nothing. While
    /// we are not reading, the delay is ours and the clock does not run.
    fn update_request_clock(&mut self) {
        if self.input.is_empty() || !self.wants_read() {
            self.request_started = None;
        } else if self.request_started.is_none() {
            self.request_started = Some(Moment::now());
        }
    }

    fn close(&mut self) {
        self.input = Buffer::new();
        self.phase = Phase::Closing;
    }
}

impl<P: Protocol> AsFd for Connection<P> {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.stream.as_fd()
    }
}
