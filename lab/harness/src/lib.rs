//! Starts any server and observes it from outside: checks, load and system call traces.

pub mod experiment;
pub mod trace;
