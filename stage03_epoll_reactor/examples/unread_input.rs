//! How can bytes be lost after `write` has taken them?
//!
//! `write` only queues them. Closing a socket that still has unread input resets the connection,
//! and the reset throws away whatever was queued and not yet sent. `shutdown` before the close
//! changes nothing. To end a connection safely, shut down writing, then read and discard until the
//! client closes too.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::thread;

use anyhow::Result;
use harness::experiment::{Table, connection};

#[derive(Clone, Copy)]
enum Ending {
    Close,
    ShutdownThenClose,
    ShutdownThenDrain,
}

struct Outcome {
    written: usize,
    received: usize,
    reset: bool,
}

/// Writes as much of a long reply as the kernel will take, and returns how much that was.
fn fill(mut socket: &TcpStream) -> Result<usize> {
    socket.set_nonblocking(true)?;
    let mut written = 0;
    loop {
        match socket.write(&[0; 64 * 1024]) {
            Ok(count) => written += count,
            Err(error) if error.kind() == ErrorKind::WouldBlock => break,
            Err(error) => return Err(error.into()),
        }
    }
    socket.set_nonblocking(false)?;
    Ok(written)
}

fn measure(ending: Ending) -> Result<Outcome> {
    let (mut client, mut socket) = connection()?;
    client.write_all(b"one more request")?;
    socket.peek(&mut [0])?; // It has arrived, and it stays unread.
    let written = fill(&socket)?;

    match ending {
        Ending::Close => drop(socket),
        Ending::ShutdownThenClose => {
            socket.shutdown(Shutdown::Write)?;
            drop(socket);
        }
        Ending::ShutdownThenDrain => {
            socket.shutdown(Shutdown::Write)?;
            thread::spawn(move || io::copy(&mut socket, &mut io::sink()));
        }
    }

    let mut reply = Vec::new();
    let end = client.read_to_end(&mut reply);
    Ok(Outcome {
        written,
        received: reply.len(),
        reset: end.is_err_and(|error| error.kind() == ErrorKind::ConnectionReset),
    })
}

fn main() -> Result<()> {
    let columns = [
        ("close", measure(Ending::Close)?),
        ("shutdown, close", measure(Ending::ShutdownThenClose)?),
        ("shutdown, drain, close", measure(Ending::ShutdownThenDrain)?),
    ];
    Table::new("A long reply, a slow client, and a request left unread", columns)
        .count("bytes written", |it| it.written)
        .count("bytes received", |it| it.received)
        .row("the client sees", |it| if it.reset { "a reset" } else { "EOF" })
        .print();
    Ok(())
}

#[test]
fn only_draining_the_input_saves_the_reply() -> Result<()> {
    for ending in [Ending::Close, Ending::ShutdownThenClose] {
        let trap = measure(ending)?;
        assert!(trap.reset && trap.received < trap.written);
    }
    let cure = measure(Ending::ShutdownThenDrain)?;
    assert!(!cure.reset && cure.received == cure.written);
    Ok(())
}
