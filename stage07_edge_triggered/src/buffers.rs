//! The loop's buffers, which it lends to one connection after another.
//!
//! Most requests are read, answered and sent within one turn. Then the connection has nothing to
//! keep, and so needs no buffer of its own: no allocation, no copy, and no memory while it is idle.

use std::mem;

use common::Buffer;

/// The most that one read takes. Bulk data needs fewer system calls the larger this is, for as
/// long as it stays in the core's cache. The kernel builds packets of just under 64 KiB, so a round
/// 256 KiB would leave as four packets and a runt.
pub const READ_SIZE: usize = 255 * 1024;

/// One huge reply may stretch a lent buffer. Past this size the loop does not keep it.
const MAX_KEPT: usize = 8 * READ_SIZE;

/// Bytes on their way in and out.
#[derive(Default)]
pub struct Buffers {
    pub input: Buffer,
    pub output: Buffer,
}

impl Buffers {
    /// A pair for a loop to lend.
    pub fn to_lend() -> Self {
        Self { input: Buffer::with_room(READ_SIZE), output: Buffer::with_room(READ_SIZE) }
    }

    pub fn is_empty(&self) -> bool {
        self.input.is_empty() && self.output.is_empty()
    }

    /// The input and output to work on, after a read into `lent`. Bytes left over from an earlier
    /// turn must stay ahead of new ones, so where there are any, the new ones join them.
    pub fn or_lent<'a>(&'a mut self, lent: &'a mut Self) -> (&'a mut Buffer, &'a mut Buffer) {
        let input = if self.input.is_empty() {
            &mut lent.input
        } else {
            self.input.append(&mut lent.input);
            &mut self.input
        };
        (input, if self.output.is_empty() { &mut lent.output } else { &mut self.output })
    }

    /// Takes whatever is left in `lent`, which must be empty for the next connection.
    pub fn keep_leftovers(&mut self, lent: &mut Self) {
        for (own, lent) in
            [(&mut self.input, &mut lent.input), (&mut self.output, &mut lent.output)]
        {
            if lent.capacity() > MAX_KEPT {
                own.append(lent);
                *lent = Buffer::with_room(READ_SIZE);
            } else if !lent.is_empty() {
                own.extend(lent);
                lent.clear();
            }
            own.shrink();
        }
        // What we have just sent from is still in the core's cache, so the next read goes there.
        mem::swap(&mut lent.input, &mut lent.output);
    }
}
