//! Stage 1: a thread per connection.
//!
//! Every call blocks, and that is fine, because each client has a thread to itself. The kernel's
//! scheduler is the event loop. The price is a stack for every client, however quiet, and a
//! context switch for nearly every request.

mod connection;

use std::ffi::OsString;
use std::net::{TcpListener, TcpStream};
use std::process::ExitCode;
use std::sync::Once;
use std::time::Duration;
use std::{hint, io, thread};

use common::{Model, Protocol, Session};

use crate::connection::converse;

/// A client is turned away unless this much memory is left for those we have.
const MEMORY_MARGIN: usize = 16 * 1024 * 1024;

/// Stage 1: a thread per connection
#[derive(clap::Args)]
pub struct Server {}

impl Model for Server {
    const NAME: &str = env!("CARGO_PKG_NAME");

    fn serve<P: Protocol>(self, listener: TcpListener, protocol: P) -> anyhow::Result<()> {
        common::announce(listener.local_addr()?)?;
        accept_clients(&listener, &protocol)
    }
}

/// Runs this stage as a program. `args` starts with the program's name.
pub fn main(args: Vec<OsString>) -> ExitCode {
    common::main::<Server>(args)
}

fn accept_clients<P: Protocol>(listener: &TcpListener, protocol: &P) -> ! {
    let warning = Once::new();
    loop {
        match listener.accept() {
            Ok((stream, _)) => {
                // Out of threads, we turn this one client away and keep all the others.
                if let Err(error) = spawn_client(stream, protocol) {
                    warning.call_once(|| log::warn!("refusing clients: {error}"));
                }
            }
            // Probably out of fds. The client stays queued, so trying again at once would spin.
            Err(error) => {
                log::debug!("cannot accept: {error}");
                thread::sleep(Duration::from_millis(50));
            }
        }
    }
}

fn spawn_client<P: Protocol>(stream: TcpStream, protocol: &P) -> io::Result<()> {
    // A failed allocation ends the whole process, so a new stack must not take the last memory.
    hint::black_box(&mut Vec::<u8>::new()).try_reserve(MEMORY_MARGIN)?;
    let session = Session::open(protocol)?;
    let id = session.id();
    // `thread::spawn` panics when the system has no thread to give. A builder returns the error.
    thread::Builder::new().name(format!("conn-{id}")).spawn(move || {
        log::debug!("connection {id} has its thread");
        if let Err(error) = converse(&stream, session) {
            log::debug!("connection {id} failed: {error}");
        }
    })?;
    Ok(())
}
