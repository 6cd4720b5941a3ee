//! One connection's use of a protocol.

use std::io;

use crate::{Buffer, ConnectionId, Job, Next, Protocol, catch_panic};

/// One connection's clone of a protocol, and its id. It keeps the protocol's panics to itself.
pub struct Session<P: Protocol> {
    id: ConnectionId,
    protocol: P,
}

/// Why [`Session::respond`] stopped.
#[derive(Debug)]
pub enum Pause {
    /// Every whole request is answered. Any input that is left is the start of another.
    NeedsInput,
    /// Too many replies are waiting. Send some, then call again: requests may be waiting too.
    OutputFull,
    /// Run this job, add its reply to the output, then call again.
    Job(Job),
    /// Send the output, then end the connection.
    Close,
}

impl<P: Protocol> Session<P> {
    /// Starts a session with a clone of `prototype`. It fails only if the protocol panics.
    pub fn open(prototype: &P) -> io::Result<Self> {
        let id = ConnectionId::next();
        log::debug!("connection {id} opened");
        catch_panic(|| {
            let mut protocol = prototype.clone();
            protocol.open(id);
            Self { id, protocol }
        })
    }

    /// The id that the log and `CLIENT ID` show.
    pub fn id(&self) -> ConnectionId {
        self.id
    }

    /// Whether few enough replies are waiting that more requests may be taken on.
    pub fn has_room(&self, output: &Buffer) -> bool {
        output.len() <= P::MAX_UNSENT
    }

    /// Turns requests in `input` into replies in `output` until something stands in the way.
    pub fn respond(&mut self, input: &mut Buffer, output: &mut Buffer) -> Pause {
        self.respond_within(P::MAX_UNSENT, input, output)
    }

    /// Like [`Self::respond`], but also counts the output as full once it is past `limit` bytes.
    pub fn respond_within(
        &mut self,
        limit: usize,
        input: &mut Buffer,
        output: &mut Buffer,
    ) -> Pause {
        while !input.is_empty() {
            if output.len() > limit || !self.has_room(output) {
                return Pause::OutputFull;
            }
            let (unanswered, answered) = (input.len(), output.len());
            match catch_panic(|| self.protocol.respond(input, output)) {
                Ok(Next::Continue) if input.len() == unanswered => break,
                Ok(Next::Continue) => {}
                Ok(Next::Run(job)) => return Pause::Job(job),
                Ok(Next::Close) => return Pause::Close,
                Err(_) => {
                    // The earlier replies are good, but this one may be half written.
                    output.truncate(answered);
                    return Pause::Close;
                }
            }
        }
        Pause::NeedsInput
    }
}

impl<P: Protocol> Drop for Session<P> {
    fn drop(&mut self) {
        // The connection is going anyway, so a panic here has nothing left to spoil.
        let _ = catch_panic(|| self.protocol.close());
        log::debug!("connection {} closed", self.id);
    }
}
