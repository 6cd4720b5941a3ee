//! Errors in a command, after which the connection goes on.

use std::borrow::Cow;

use super::store::OutOfMemory;

/// The text of an error reply.
pub struct Error(pub String);

/// Enough of a client's word to quote in an error.
pub fn excerpt(word: &[u8]) -> Cow<'_, str> {
    String::from_utf8_lossy(&word[..word.len().min(128)])
}

pub fn wrong_arity(command: &[u8]) -> Error {
    Error(format!("ERR wrong number of arguments for '{}' command", excerpt(command)))
}

pub fn unknown_subcommand(name: &[u8]) -> Error {
    Error(format!("ERR unknown subcommand '{}'.", excerpt(name)))
}

impl From<&str> for Error {
    fn from(message: &str) -> Self {
        Self(message.to_owned())
    }
}

impl From<OutOfMemory> for Error {
    fn from(_: OutOfMemory) -> Self {
        "OOM command not allowed when used memory > 'maxmemory'.".into()
    }
}
