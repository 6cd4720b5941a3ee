//! The exercises: starters and bug hunts derived from the stages' real source, and the commands
//! that a learner uses on them.

pub mod cargo;
pub mod check;
pub mod exercise;
pub mod folder;
pub mod hint;
pub mod list;
mod manifest;
pub mod project;
#[cfg(test)]
mod proofs;
mod rewrite;
pub mod solution;
pub mod sources;
pub mod standing;
pub mod start;
pub mod watch;
