//! Framing: where a request ends, and what its words are.

use std::borrow::Cow;

use super::inline;

const MAX_INLINE: usize = 64 * 1024;
const MAX_REQUEST: usize = 64 * 1024 * 1024;
/// The shortest word in an array is `$0\r\n\r\n`.
const MAX_WORDS: usize = MAX_REQUEST / 6;
/// A marker, the longest `i64`, and CRLF.
const MAX_HEADER: usize = 1 + 20 + 2;

/// Words in an array are borrowed from the input. Inline words lose their quotes, so they are not.
pub type Word<'a> = Cow<'a, [u8]>;

/// Why there is no request to execute.
pub enum Stop {
    Incomplete,
    Invalid(&'static str),
}

/// Remembers how far an unfinished request has been checked. Starting again with each new piece
/// would make a long request that arrives in small pieces cost quadratic time.
#[derive(Clone, Copy, Default)]
pub struct Parser {
    checked: u32,
    words_left: u32,
}

impl Parser {
    /// Fills `words` from the request at the front of `input`, and returns that request's length.
    #[inline]
    pub fn parse<'a>(&mut self, input: &'a [u8], words: &mut Vec<Word<'a>>) -> Result<usize, Stop> {
        words.clear();
        match input.first() {
            None => Err(Stop::Incomplete),
            Some(b'*') => {
                if self.checked > 0 {
                    // The earlier words were not kept. Find the end first, then collect them all.
                    self.array(input, |_| {})?;
                }
                self.array(input, |word| words.push(Cow::Borrowed(word)))
            }
            Some(_) => self.line(input, words),
        }
    }

    /// Walks `*2\r\n$3\r\nGET\r\n$1\r\nk\r\n` from wherever the last walk stopped.
    #[inline]
    fn array<'a>(
        &mut self,
        input: &'a [u8],
        mut found: impl FnMut(&'a [u8]),
    ) -> Result<usize, Stop> {
        let mut cursor = Cursor { input, at: self.checked as usize };
        let count = match self.checked {
            0 => cursor.word_count()?,
            _ => self.words_left as usize,
        };
        for left in (1..=count).rev() {
            // Both fit: neither can pass the limit on a request.
            (self.checked, self.words_left) = (cursor.at as u32, left as u32);
            found(cursor.word()?);
        }
        *self = Self::default();
        Ok(cursor.at)
    }

    /// Reads `GET k\n`, as a person would type it.
    fn line(&mut self, input: &[u8], words: &mut Vec<Word>) -> Result<usize, Stop> {
        let allowed = &input[..input.len().min(MAX_INLINE + b"\r\n".len())];
        let checked = self.checked as usize;
        let end = memchr::memchr(b'\n', &allowed[checked..]).map(|at| checked + at);
        let line = &allowed[..end.unwrap_or(allowed.len())];
        let line = line.strip_suffix(b"\r").unwrap_or(line);
        if line.len() > MAX_INLINE {
            return Err(Stop::Invalid("too big inline request"));
        }
        let Some(end) = end else {
            self.checked = allowed.len() as u32;
            return Err(Stop::Incomplete);
        };
        *self = Self::default();
        let split = inline::split(line).ok_or(Stop::Invalid("unbalanced quotes in request"))?;
        words.extend(split.into_iter().map(Cow::Owned));
        Ok(end + 1)
    }
}

/// A position in an array request.
struct Cursor<'a> {
    input: &'a [u8],
    at: usize,
}

impl<'a> Cursor<'a> {
    /// Reads `*2\r\n`.
    #[inline]
    fn word_count(&mut self) -> Result<usize, Stop> {
        match self.header()? {
            Some(count) if count <= MAX_WORDS as i64 => Ok(count.max(0) as usize),
            _ => Err(Stop::Invalid("invalid multibulk length")),
        }
    }

    /// Reads `$3\r\nGET\r\n`.
    #[inline]
    fn word(&mut self) -> Result<&'a [u8], Stop> {
        if *self.input.get(self.at).ok_or(Stop::Incomplete)? != b'$' {
            return Err(Stop::Invalid("expected '$'"));
        }
        let length = self.header()?.and_then(|length| usize::try_from(length).ok());
        let length = length.ok_or(Stop::Invalid("invalid bulk length"))?;
        // The declared length is enough to refuse it. Nothing is set aside on a client's word.
        if length > MAX_REQUEST.saturating_sub(self.at + 2) || self.at > MAX_REQUEST {
            return Err(Stop::Invalid("invalid bulk length: a request is at most 64 MiB"));
        }
        let (word, rest) =
            self.input[self.at..].split_at_checked(length).ok_or(Stop::Incomplete)?;
        self.at += match rest {
            [b'\r', b'\n', ..] => length + 2,
            [b'\n', ..] => length + 1,
            [] | [b'\r'] => return Err(Stop::Incomplete),
            _ => return Err(Stop::Invalid("expected CRLF after a bulk string")),
        };
        Ok(word)
    }

    /// Reads a marker and the rest of its line, which should be a number.
    #[inline]
    fn header(&mut self) -> Result<Option<i64>, Stop> {
        let rest = &self.input[self.at..];
        let Some(end) = rest.iter().take(MAX_HEADER).position(|&byte| byte == b'\n') else {
            return if rest.len() < MAX_HEADER { Err(Stop::Incomplete) } else { Ok(None) };
        };
        self.at += end + 1;
        let digits = &rest[1..end];
        Ok(integer(digits.strip_suffix(b"\r").unwrap_or(digits)))
    }
}

/// Reads an integer as strictly as Redis does: no `+`, no spaces and no leading zeros.
#[inline]
pub fn integer(text: &[u8]) -> Option<i64> {
    let (sign, digits) = match text {
        [b'0'] => return Some(0),
        [b'1'..=b'9', ..] => (1, text),
        [b'-', b'1'..=b'9', ..] => (-1, &text[1..]),
        _ => return None,
    };
    digits.iter().try_fold(0_i64, |number, &digit| {
        let digit = char::from(digit).to_digit(10)?;
        number.checked_mul(10)?.checked_add(sign * i64::from(digit))
    })
}
