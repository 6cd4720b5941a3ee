//! The client's side of the Redis protocol. It shares no code with the servers that it judges.

use std::fmt;

use super::{Client, Mismatch};
use crate::observe::{printable, quote};

const LONGEST_LINE: usize = 64 * 1024;
const LONGEST_BULK: i64 = 128 << 20;
const DEEPEST: usize = 8;

/// One reply.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Reply {
    /// `+OK`
    Status(String),
    /// `-ERR why`
    Error(String),
    /// `:1`
    Integer(i64),
    /// `$3 abc`
    Bulk(Vec<u8>),
    /// `$-1`, or `_` in RESP 3.
    Null,
    /// An array, or a map as keys and values in turn.
    Array(Vec<Reply>),
}

impl fmt::Display for Reply {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Status(text) => write!(f, "+{:.200}", printable(text)),
            Self::Error(text) => write!(f, "-{:.200}", printable(text)),
            Self::Integer(number) => write!(f, ":{number}"),
            Self::Bulk(bytes) => f.write_str(&quote(bytes)),
            Self::Null => f.write_str("null"),
            Self::Array(items) => write!(f, "an array of {}", items.len()),
        }
    }
}

/// A bulk string, as a request holds it and as `GET` returns it.
pub fn bulk(bytes: &[u8]) -> Vec<u8> {
    [format!("${}\r\n", bytes.len()).as_bytes(), bytes, b"\r\n"].concat()
}

/// A request, as real clients send it.
pub fn encode(words: &[impl AsRef<[u8]>]) -> Vec<u8> {
    let mut request = format!("*{}\r\n", words.len()).into_bytes();
    for word in words {
        request.extend_from_slice(&bulk(word.as_ref()));
    }
    request
}

impl Client {
    /// Sends a request whose words are parted by spaces, without waiting for its reply.
    pub fn request(&mut self, command: &str) -> Result<(), Mismatch> {
        self.note(|| format!("sends {command}"));
        self.send_unnoted(&encode(&command.split(' ').collect::<Vec<_>>()))
    }

    /// Sends a request, and reads its reply.
    pub fn call(&mut self, command: &str) -> Result<Reply, Mismatch> {
        self.request(command)?;
        self.reply()
    }

    /// Stores `value` under `key`.
    pub fn set(&mut self, key: &str, value: &[u8]) -> Result<(), Mismatch> {
        self.note(|| format!("sends SET {key} with {}", quote(value)));
        self.send_unnoted(&encode(&[&b"SET"[..], key.as_bytes(), value]))?;
        self.expect(b"+OK\r\n")
    }

    /// The value of `name=` in `CLIENT INFO`, or of `name:` in `INFO`.
    pub fn field(&mut self, command: &str, name: &str) -> Result<String, Mismatch> {
        let reply = self.call(command)?;
        let text = match &reply {
            Reply::Bulk(bytes) => String::from_utf8_lossy(bytes),
            _ => "".into(),
        };
        let mut words = text.split_whitespace();
        let value = words.find_map(|word| word.strip_prefix(name)?.strip_prefix(['=', ':']));
        let missing = || Mismatch::new(format!("a reply with the field {name}"), &reply);
        value.map(printable).ok_or_else(missing)
    }

    /// Expects an error that begins with `words`, such as `ERR Protocol error`.
    pub fn expect_error(&mut self, words: &str) -> Result<(), Mismatch> {
        match self.reply()? {
            Reply::Error(text) if text.starts_with(words) => Ok(()),
            other => Err(Mismatch::new(format!("-{words}"), other)),
        }
    }

    /// Reads one reply.
    pub fn reply(&mut self) -> Result<Reply, Mismatch> {
        self.note(|| "reads a reply".to_owned());
        self.nested_reply(0)
    }

    fn nested_reply(&mut self, depth: usize) -> Result<Reply, Mismatch> {
        let line = self.line()?;
        let (kind, rest) = line.split_at_checked(1).unwrap_or_default();
        Ok(match (kind, rest.parse::<i64>()) {
            ("+", _) => Reply::Status(rest.to_owned()),
            ("-", _) => Reply::Error(rest.to_owned()),
            (":", Ok(number)) => Reply::Integer(number),
            ("_", _) | ("$" | "*", Ok(-1)) => Reply::Null,
            ("$" | "=", Ok(len @ 0..=LONGEST_BULK)) => {
                self.receive_at_least(len as usize + 2, "the rest of a bulk string")?;
                let rest = self.inbox.split_off(len as usize + 2);
                let mut bytes = std::mem::replace(&mut self.inbox, rest);
                bytes.truncate(len as usize);
                Reply::Bulk(bytes)
            }
            ("*" | "%", Ok(len @ 0..=0xffff)) if depth < DEEPEST => {
                let count = if kind == "%" { 2 * len } else { len };
                let items = (0..count).map(|_| self.nested_reply(depth + 1));
                Reply::Array(items.collect::<Result<_, _>>()?)
            }
            _ => return Err(Mismatch::new("a Redis reply", quote(line.as_bytes()))),
        })
    }

    fn line(&mut self) -> Result<String, Mismatch> {
        loop {
            if let Some(end) = self.inbox.windows(2).position(|pair| pair == b"\r\n") {
                let line = String::from_utf8_lossy(&self.inbox[..end]).into_owned();
                self.inbox.drain(..end + 2);
                return Ok(line);
            }
            if self.inbox.len() > LONGEST_LINE {
                return Err(Mismatch::new("a Redis reply", "a line with no end"));
            }
            self.receive_at_least(self.inbox.len() + 1, "a reply")?;
        }
    }
}
