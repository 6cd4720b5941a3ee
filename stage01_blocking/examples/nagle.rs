//! Why does a reply over loopback take 40 ms?
//!
//! Nagle's algorithm holds a small write back until the one before it is acknowledged. The client
//! delays that acknowledgement, hoping to send it along with its next request, which it will not
//! make until it has the whole reply. Each side waits for the other until a timer ends it. A new
//! connection acknowledges at once, so a test that makes a single request sees nothing wrong.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use harness::experiment::{Table, connection};

const ROUNDS: usize = 12;
const REPLY: &[u8] = b"header body";

#[derive(Clone, Copy, PartialEq)]
enum Reply {
    TwoWrites,
    TwoWritesNoDelay,
    OneWrite,
}

struct RoundTrips {
    first: Duration,
    median: Duration,
}

fn serve(mut socket: TcpStream, reply: Reply) -> Result<()> {
    socket.set_nodelay(reply == Reply::TwoWritesNoDelay)?;
    while socket.read(&mut [0])? > 0 {
        if reply == Reply::OneWrite {
            socket.write_all(REPLY)?;
        } else {
            let (header, body) = REPLY.split_at(7);
            socket.write_all(header)?;
            socket.write_all(body)?;
        }
    }
    Ok(())
}

fn measure(reply: Reply) -> Result<RoundTrips> {
    let (mut client, socket) = connection()?;
    thread::spawn(move || serve(socket, reply));

    let mut times = Vec::new();
    for _ in 0..ROUNDS {
        let began = Instant::now();
        client.write_all(b"?")?;
        client.read_exact(&mut [0; REPLY.len()])?;
        times.push(began.elapsed());
    }
    let first = times[0];
    times.sort();
    let median = times[ROUNDS / 2];
    Ok(RoundTrips { first, median })
}

fn main() -> Result<()> {
    let columns = [
        ("two writes", measure(Reply::TwoWrites)?),
        ("with TCP_NODELAY", measure(Reply::TwoWritesNoDelay)?),
        ("one write", measure(Reply::OneWrite)?),
    ];
    let title = format!("{ROUNDS} requests, each answered with a header and a body");
    Table::new(title, columns)
        .time("first round trip", |it| it.first)
        .time("median round trip", |it| it.median)
        .print();
    Ok(())
}

#[test]
fn a_second_small_write_waits_for_the_delayed_acknowledgement() -> Result<()> {
    let most_of_the_delay = Duration::from_millis(30);
    assert!(measure(Reply::TwoWrites)?.median > most_of_the_delay);
    assert!(measure(Reply::TwoWritesNoDelay)?.median < most_of_the_delay);
    assert!(measure(Reply::OneWrite)?.median < most_of_the_delay);
    Ok(())
}
