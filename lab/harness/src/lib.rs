//! Starts any server and observes it from outside: checks and system call traces.

pub mod check;
pub mod client;
pub mod experiment;
pub mod limits;
pub mod observe;
pub mod server;
pub mod trace;
