//! The echo protocol.

use crate::{Buffer, Next, Protocol};

/// Returns every byte.
#[derive(Clone, Copy, Debug)]
pub struct Echo;

impl Protocol for Echo {
    /// Bytes that cannot leave yet may as well wait in the kernel as in our memory.
    const MAX_UNSENT: usize = 0;

    #[inline]
    fn respond(&mut self, input: &mut Buffer, output: &mut Buffer) -> Next {
        output.append(input);
        Next::Continue
    }
}
