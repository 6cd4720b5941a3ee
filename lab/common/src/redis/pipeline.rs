//! Several requests, parsed before any is executed.

use super::request::{Parser, Stop, Word};

/// The store may be locked for as long as it takes to execute this many.
const MAX_REQUESTS: usize = 32;

/// The first few requests in a connection's input.
pub struct Pipeline<'a> {
    /// Every request's words, end to end.
    words: Vec<Word<'a>>,
    /// Where each request ends: in `words`, and in the input.
    ends: Vec<(usize, usize)>,
    /// Why there are no more, unless it is that there were enough.
    pub stop: Option<Stop>,
}

impl<'a> Pipeline<'a> {
    #[inline]
    pub fn parse(parser: &mut Parser, input: &'a [u8]) -> Self {
        let (mut words, mut ends) =
            (Vec::with_capacity(3 * MAX_REQUESTS), Vec::with_capacity(MAX_REQUESTS));
        let (mut end, mut stop) = (0, None);
        while stop.is_none() && ends.len() < MAX_REQUESTS {
            match parser.parse(&input[end..], &mut words) {
                Ok(length) => {
                    end += length;
                    ends.push((words.len(), end));
                }
                Err(reason) => stop = Some(reason),
            }
        }
        Self { words, ends, stop }
    }

    /// Each request's words, and where it ends in the input.
    #[inline]
    pub fn requests(&self) -> impl ExactSizeIterator<Item = (&[Word<'a>], usize)> {
        let mut first = 0;
        self.ends
            .iter()
            .map(move |&(last, end)| (&self.words[std::mem::replace(&mut first, last)..last], end))
    }
}
