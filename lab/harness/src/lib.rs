//! Starts any server and observes it from outside: checks, load and system call traces.

pub mod trace;
