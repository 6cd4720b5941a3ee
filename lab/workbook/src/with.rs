//! `--with NAME=COMMAND`: any server, beside ours.

use std::str::FromStr;

use anyhow::{Result, ensure};
use harness::server::Launch;

const LONGEST_NAME: usize = 40;

/// A server of the user's.
#[derive(Clone, Debug)]
pub struct With {
    /// The user's text: escape it before showing it.
    pub name: String,
    /// A command line with `{port}` in it, and perhaps `{protocol}` and `{threads}`.
    pub command: String,
}

impl With {
    /// How to start it, with `threads` in place of any `{threads}`.
    pub fn launch(&self, threads: usize) -> Result<Launch> {
        Launch::foreign(&self.command.replace("{threads}", &threads.to_string()))
    }
}

impl FromStr for With {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let example = "as in --with 'mine=./server --port {port}'";
        let (name, command) = text.split_once('=').unwrap_or(("", text));
        let with = Self { name: name.trim().to_owned(), command: command.to_owned() };
        // In `./server --port={port}` the first `=` does not end a name.
        let is_name = !with.name.is_empty() && !name.contains(" -") && !name.contains("{port}");
        ensure!(is_name, "the command needs a name, {example}");
        let is_short = with.name.chars().count() <= LONGEST_NAME;
        ensure!(is_short, "a name has at most {LONGEST_NAME} characters, {example}");
        with.launch(1).map(|_| with)
    }
}
