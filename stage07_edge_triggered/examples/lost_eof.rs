//! Why does an edge-triggered server leak connections?
//!
//! A read that does not fill the buffer has emptied the socket, so it is tempting to stop there and
//! save the read that would say `EAGAIN`. But when the last request and the FIN arrive together
//! they make one edge, and the EOF behind the data is never read. Always reading on costs a system
//! call for every request. Asking for `EPOLLRDHUP` tells the server when it has to.

use std::io::{ErrorKind, Read, Write};
use std::net::{Shutdown, TcpStream};

use anyhow::Result;
use harness::experiment::{Table, connection};
use nix::sys::epoll::{Epoll, EpollCreateFlags, EpollEvent, EpollFlags};

const CLIENTS: usize = 100;

#[derive(Clone, Copy, PartialEq)]
enum StopAt {
    ShortRead,
    Eagain,
    ShortReadUnlessRdhup,
}

#[derive(Default)]
struct Tally {
    reads: usize,
    eofs: usize,
}

fn on_event(
    mut socket: &TcpStream,
    event: EpollFlags,
    stop: StopAt,
    tally: &mut Tally,
) -> Result<()> {
    let read_on = stop == StopAt::Eagain || event.contains(EpollFlags::EPOLLRDHUP);
    let mut buffer = [0; 1024];
    loop {
        tally.reads += 1;
        match socket.read(&mut buffer) {
            Ok(0) => break tally.eofs += 1,
            Ok(count) if count < buffer.len() && !read_on => break,
            Ok(_) => {}
            Err(error) if error.kind() == ErrorKind::WouldBlock => break,
            Err(error) => return Err(error.into()),
        }
    }
    Ok(())
}

fn run_until_quiet(epoll: &Epoll, sockets: &[TcpStream], stop: StopAt) -> Result<Tally> {
    let mut tally = Tally::default();
    let mut events = [EpollEvent::empty()];
    while epoll.wait(&mut events, 50u8)? > 0 {
        let socket = &sockets[events[0].data() as usize];
        on_event(socket, events[0].events(), stop, &mut tally)?;
    }
    Ok(tally)
}

struct Outcome {
    reads_per_request: usize,
    leaked: usize,
}

fn measure(stop: StopAt) -> Result<Outcome> {
    let pairs = (0..CLIENTS).map(|_| connection());
    let (clients, sockets): (Vec<_>, Vec<_>) = pairs.collect::<Result<_, _>>()?;
    let epoll = Epoll::new(EpollCreateFlags::EPOLL_CLOEXEC)?;
    let mut interest = EpollFlags::EPOLLIN | EpollFlags::EPOLLET;
    interest.set(EpollFlags::EPOLLRDHUP, stop == StopAt::ShortReadUnlessRdhup);
    for (token, socket) in (0..).zip(&sockets) {
        socket.set_nonblocking(true)?;
        epoll.add(socket, EpollEvent::new(interest, token))?;
    }

    clients.iter().try_for_each(|mut it| it.write_all(b"hello"))?;
    let ordinary = run_until_quiet(&epoll, &sockets, stop)?;

    for mut client in &clients {
        client.write_all(b"goodbye")?;
        client.shutdown(Shutdown::Write)?;
    }
    let last = run_until_quiet(&epoll, &sockets, stop)?;

    Ok(Outcome { reads_per_request: ordinary.reads / CLIENTS, leaked: CLIENTS - last.eofs })
}

fn main() -> Result<()> {
    let columns = [
        ("stop at a short read", measure(StopAt::ShortRead)?),
        ("at EAGAIN", measure(StopAt::Eagain)?),
        ("ask for RDHUP", measure(StopAt::ShortReadUnlessRdhup)?),
    ];
    let title = format!("{CLIENTS} clients whose last request arrives with their FIN");
    Table::new(title, columns)
        .count("connections leaked", |it| it.leaked)
        .count("reads per ordinary request", |it| it.reads_per_request)
        .print();
    Ok(())
}

#[test]
fn a_short_read_hides_the_eof_and_rdhup_finds_it_for_free() -> Result<()> {
    assert!(measure(StopAt::ShortRead)?.leaked > CLIENTS / 2);
    let counts = |stop| measure(stop).map(|it| (it.leaked, it.reads_per_request));
    assert_eq!(counts(StopAt::Eagain)?, (0, 2));
    assert_eq!(counts(StopAt::ShortReadUnlessRdhup)?, (0, 1));
    Ok(())
}
