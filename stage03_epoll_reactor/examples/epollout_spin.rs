//! Why is a server with nothing to do using a whole core?
//!
//! A socket is writable whenever its send buffer has room, which is nearly always. Level-triggered
//! epoll reports that on every wait, so a loop that always asks for `EPOLLOUT` never sleeps. Ask
//! for it only while a reply is waiting to be written.

use std::io::{Read, Write};
use std::time::Duration;

use anyhow::Result;
use harness::experiment::{Table, connection, cpu_time};
use nix::sys::epoll::{Epoll, EpollCreateFlags, EpollEvent, EpollFlags};

/// The loop is stopped when it has slept this long, or has burnt this much CPU time.
const LIMIT_MS: u16 = 100;

#[derive(Clone, Copy, PartialEq)]
enum WriteInterest {
    Always,
    WhileOutputWaits,
}

#[derive(Default)]
struct Outcome {
    echoed: usize,
    wakeups: usize,
    cpu: Duration,
}

fn measure(policy: WriteInterest) -> Result<Outcome> {
    let (mut client, mut socket) = connection()?;
    socket.set_nonblocking(true)?;
    let epoll = Epoll::new(EpollCreateFlags::EPOLL_CLOEXEC)?;
    epoll.add(&socket, EpollEvent::new(EpollFlags::EPOLLIN, 0))?;
    client.write_all(b"hello")?;

    let mut outcome = Outcome::default();
    let mut output = Vec::new();
    let mut events = [EpollEvent::empty()];
    let cpu_before = cpu_time()?;
    while outcome.cpu.as_millis() < LIMIT_MS.into() && epoll.wait(&mut events, LIMIT_MS)? > 0 {
        outcome.wakeups += 1;
        if events[0].events().contains(EpollFlags::EPOLLIN) {
            let mut buffer = [0; 64];
            let count = socket.read(&mut buffer)?;
            output.extend(&buffer[..count]);
        }
        if events[0].events().contains(EpollFlags::EPOLLOUT) && !output.is_empty() {
            let count = socket.write(&output)?;
            output.drain(..count);
            outcome.echoed += count;
        }

        let mut interest = EpollFlags::EPOLLIN;
        if policy == WriteInterest::Always || !output.is_empty() {
            interest |= EpollFlags::EPOLLOUT;
        }
        epoll.modify(&socket, &mut EpollEvent::new(interest, 0))?;
        outcome.cpu = cpu_time()? - cpu_before;
    }
    Ok(outcome)
}

fn main() -> Result<()> {
    let columns = [
        ("EPOLLOUT always", measure(WriteInterest::Always)?),
        ("while output waits", measure(WriteInterest::WhileOutputWaits)?),
    ];
    let title =
        format!("One request, then silence; a spinning loop is stopped after {LIMIT_MS} ms");
    Table::new(title, columns)
        .count("bytes echoed", |it| it.echoed)
        .count("wake-ups", |it| it.wakeups)
        .time("CPU time", |it| it.cpu)
        .print();
    Ok(())
}

#[test]
fn standing_write_interest_spins() -> Result<()> {
    let trap = measure(WriteInterest::Always)?;
    let cure = measure(WriteInterest::WhileOutputWaits)?;
    assert_eq!((trap.echoed, cure.echoed), (5, 5));
    assert!(trap.wakeups > 100, "{}", trap.wakeups);
    assert_eq!(cure.wakeups, 2);
    Ok(())
}
