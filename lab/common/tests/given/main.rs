//! Tests of the given code. None needs a socket, because the given code does no connection I/O.

mod buffer;
mod flags;
mod redis;
mod session;
