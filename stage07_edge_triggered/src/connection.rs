//! One client on an edge-triggered socket.
//!
//! epoll tells us once that the socket has become ready, and not again while it stays so. What
//! the kernel used to remember for us, this struct remembers, until a read or write disproves it.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::os::fd::{AsFd, BorrowedFd};

use common::{Buffer, Job, Notice, Pause, Protocol, Session};
use nix::sys::socket::{getsockopt, sockopt};

use crate::buffers::READ_SIZE;
use crate::clock::Moment;
use crate::demultiplexer::Event;
use crate::tcp_info;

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

/// What we know of the bytes that the kernel holds for us. Each says more than the one before.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Incoming {
    /// None. Any that come will bring an event.
    Nothing,
    /// Some. A read that does not fill the buffer has taken them all.
    Bytes,
    /// Some, and behind them perhaps an EOF, whose event we have had. Only EAGAIN means "no more".
    BytesAndMore,
    /// The client has finished sending. It may well be listening still.
    Ended,
}

/// A socket and its protocol. The bytes between the two live in buffers that the caller supplies.
pub struct Connection<P: Protocol> {
    stream: TcpStream,
    session: Session<P>,
    phase: Phase,
    incoming: Incoming,
    writable: bool,
    /// Whether the connection is on its loop's ready list.
    pub queued: bool,
}

impl<P: Protocol> Connection<P> {
    /// `stream` must be nonblocking.
    pub fn new(stream: TcpStream, protocol: &P) -> io::Result<Self> {
        Ok(Self {
            stream,
            session: Session::open(protocol)?,
            phase: Phase::Listening,
            incoming: Incoming::Nothing,
            writable: true,
            queued: false,
        })
    }

    /// Remembers an edge, which will not be reported again.
    pub fn note(&mut self, event: Event) {
        if event.more_than_data {
            self.incoming = self.incoming.max(Incoming::BytesAndMore);
        } else if event.readable {
            self.incoming = self.incoming.max(Incoming::Bytes);
        }
        self.writable |= event.writable;
    }

    /// Reads once.
    pub fn read(&mut self, input: &mut Buffer) -> io::Result<()> {
        match input.fill(READ_SIZE, |room| self.stream.read(room)) {
            Ok(0) => self.incoming = Incoming::Ended,
            // Reading on until EAGAIN would add a third system call to every request.
            Ok(count) if count < READ_SIZE && self.incoming == Incoming::Bytes => {
                self.incoming = Incoming::Nothing;
            }
            Ok(_) => {}
            Err(error) if error.kind() == ErrorKind::WouldBlock => {
                self.incoming = Incoming::Nothing
            }
            Err(error) => return Err(error),
        }
        Ok(())
    }

    /// Answers what it can, up to about one read's worth of replies. If that brings up a job, run
    /// it and call [`Self::finish_job`].
    pub fn respond(&mut self, input: &mut Buffer, output: &mut Buffer) -> Option<Job> {
        if matches!(self.phase, Phase::Listening | Phase::Backlogged) {
            match self.session.respond_within(output.len() + READ_SIZE, input, output) {
                Pause::NeedsInput => self.phase = Phase::Listening,
                Pause::OutputFull => self.phase = Phase::Backlogged,
                Pause::Close => self.phase = Phase::Closing,
                Pause::Job(job) => {
                    self.phase = Phase::Working;
                    return Some(job);
                }
            }
        }
        // Closing a socket that has unread input resets it, which destroys the replies still on
        // their way. So we go on reading to the end, and discard what we read.
        if self.is_ending() {
            input.clear();
        }
        None
    }

    /// Takes a job's reply. Without one, the replies that follow would be out of step.
    pub fn finish_job(&mut self, reply: Option<Vec<u8>>, output: &mut Buffer) {
        match reply {
            Some(reply) => {
                output.extend(&reply);
                self.phase = Phase::Backlogged;
            }
            None => self.phase = Phase::Closing,
        }
    }

    /// Writes once. The kernel takes what it has room for, and the rest waits in `output`.
    pub fn write(&mut self, output: &mut Buffer) -> io::Result<()> {
        if self.writable && !output.is_empty() {
            match self.stream.write(output) {
                Ok(count) => output.consume(count),
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                Err(error) => return Err(error),
            }
            // A short write says the same as EAGAIN: the socket is full, and an edge will follow.
            self.writable = output.is_empty();
        }
        if self.phase == Phase::Closing && output.is_empty() {
            self.stream.shutdown(Shutdown::Write)?;
            self.phase = Phase::Draining;
        }
        Ok(())
    }

    /// Backpressure: a client that does not take its replies is not read from.
    pub fn wants_read(&self, output: &Buffer) -> bool {
        let has_use_for_input = match self.phase {
            Phase::Listening => self.session.has_room(output),
            Phase::Backlogged | Phase::Working => false,
            Phase::Closing | Phase::Draining => true,
        };
        has_use_for_input && self.incoming != Incoming::Ended
    }

    /// Whether a read is both wanted and worth trying.
    pub fn can_read(&self, output: &Buffer) -> bool {
        self.incoming != Incoming::Nothing && self.wants_read(output)
    }

    /// Whether there is more to do that no event will remind us of.
    pub fn has_work(&self, output: &Buffer) -> bool {
        self.can_read(output) || (self.phase == Phase::Backlogged && self.session.has_room(output))
    }

    /// Whether the client has said all it will, and has been sent every reply.
    pub fn is_finished(&self, output: &Buffer) -> bool {
        self.incoming == Incoming::Ended && output.is_empty()
    }

    /// When a byte last moved. The kernel notes that anyway, so a request costs us no look at the
    /// clock. What we discard does not count, or a client could stay for ever by never stopping.
    pub fn heartbeat(&self, output: &Buffer) -> io::Result<Moment> {
        // If it has sent all that we gave it and we have more, the silence is of our making.
        let has_more = !output.is_empty() || self.phase == Phase::Backlogged;
        if has_more && tcp_info::all_delivered(&self.stream)? {
            return Ok(Moment::now());
        }
        let (sent, received) = tcp_info::last_sent_and_received(&self.stream)?;
        Ok(if self.is_ending() { sent } else { sent.max(received) })
    }

    /// Looks for input that we would answer, whose event we have not got round to.
    pub fn is_behind(&mut self, output: &Buffer) -> bool {
        let is_behind = self.phase == Phase::Listening
            && self.wants_read(output)
            && self.stream.peek(&mut [0]).is_ok();
        if is_behind {
            self.incoming = Incoming::BytesAndMore;
        }
        is_behind
    }

    /// Tells the client why, if the protocol has words for it, and ends the conversation.
    pub fn close_with(&mut self, notice: Notice, output: &mut Buffer) {
        output.extend(P::notice(notice).unwrap_or_default());
        self.phase = Phase::Closing;
    }

    /// For a server that is stopping: returns the requests that have arrived. They are the last.
    pub fn read_last(&mut self) -> Vec<u8> {
        let mut last = Vec::new();
        // A client that never stops must not keep us here, and the kernel held no more than this.
        let limit = getsockopt(&self.stream, sockopt::RcvBuf).unwrap_or(0);
        // This ends with EAGAIN, which is expected, or with an error that the next write will meet.
        let _ = (&self.stream).take(limit as u64).read_to_end(&mut last);
        if self.phase == Phase::Listening {
            self.phase = Phase::Backlogged;
        }
        last
    }

    /// After `read_last`: ends the conversation as soon as every request is answered. Returns
    /// whether the socket can close now with no reply lost.
    pub fn wind_down(&mut self, output: &Buffer) -> io::Result<bool> {
        if self.phase == Phase::Listening {
            self.phase = Phase::Closing;
        }
        if !self.is_ending() || !output.is_empty() || !tcp_info::all_delivered(&self.stream)? {
            return Ok(false);
        }
        // If late requests are unread, the close is a reset. This puts an EOF ahead of it.
        let _ = self.stream.shutdown(Shutdown::Write);
        Ok(true)
    }

    fn is_ending(&self) -> bool {
        matches!(self.phase, Phase::Closing | Phase::Draining)
    }
}

impl<P: Protocol> AsFd for Connection<P> {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.stream.as_fd()
    }
}
