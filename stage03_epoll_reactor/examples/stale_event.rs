//! How can an event reach a connection that did not exist when it happened?
//!
//! One wait returns a batch. While the loop handles the first event it closes another connection,
//! whose hang-up is still further down the batch, and accepts a newcomer, who gets the fd number
//! just freed. `EPOLL_CTL_DEL` is no help: the batch is already in our memory. Either put a
//! generation in the token, or keep the fd open until the batch is done.

use std::collections::HashMap;
use std::io::Write;
use std::net::{TcpListener, TcpStream};
use std::os::fd::{AsRawFd, RawFd};

use anyhow::{Result, ensure};
use harness::experiment::Table;
use nix::sys::epoll::{Epoll, EpollCreateFlags, EpollEvent, EpollFlags, EpollTimeout};

const TRIALS: usize = 100;

#[derive(Clone, Copy, PartialEq)]
enum Design {
    FdAsToken,
    Generation,
    DeferredClose,
}

struct Server {
    design: Design,
    listener: TcpListener,
    epoll: Epoll,
    connections: HashMap<u64, TcpStream>,
    accepted: u64,
}

impl Server {
    /// Accepts a client, and returns its token and its fd.
    fn accept(&mut self) -> Result<(u64, RawFd)> {
        let (socket, _) = self.listener.accept()?;
        // Waits for what the client did, so that events queue in the order of accepts.
        socket.peek(&mut [0])?;
        self.accepted += 1;
        let fd = socket.as_raw_fd();
        let token = match self.design {
            Design::Generation => self.accepted << 32 | fd as u64,
            Design::FdAsToken | Design::DeferredClose => fd as u64,
        };
        let interest = EpollFlags::EPOLLIN | EpollFlags::EPOLLRDHUP;
        self.epoll.add(&socket, EpollEvent::new(interest, token))?;
        self.connections.insert(token, socket);
        Ok((token, fd))
    }
}

#[derive(Default)]
struct Outcome {
    fds_reused: usize,
    newcomers_closed: usize,
}

fn trial(design: Design, outcome: &mut Outcome) -> Result<()> {
    let mut server = Server {
        design,
        listener: TcpListener::bind("127.0.0.1:0")?,
        epoll: Epoll::new(EpollCreateFlags::EPOLL_CLOEXEC)?,
        connections: HashMap::new(),
        accepted: 0,
    };
    let address = server.listener.local_addr()?;
    let mut alice = TcpStream::connect(address)?;
    alice.write_all(b"kick bob")?;
    server.accept()?;
    drop(TcpStream::connect(address)?); // Bob comes, and hangs up.
    let (bob, bobs_fd) = server.accept()?;
    let mut carol = TcpStream::connect(address)?;
    carol.write_all(b"hello")?;

    let mut batch = [EpollEvent::empty(); 2];
    ensure!(server.epoll.wait(&mut batch, EpollTimeout::NONE)? == 2);

    // The first event is Alice's request. Handling it closes Bob and lets Carol in.
    let bobs_socket = server.connections.remove(&bob).expect("Bob was accepted");
    server.epoll.delete(&bobs_socket)?;
    let mut close_after_batch = Vec::new();
    match design {
        Design::DeferredClose => close_after_batch.push(bobs_socket),
        Design::FdAsToken | Design::Generation => drop(bobs_socket),
    }
    let (carol, carols_fd) = server.accept()?;

    // The second is Bob's hang-up. The loop closes whichever connection its token names.
    ensure!(batch[1].events().contains(EpollFlags::EPOLLRDHUP));
    server.connections.remove(&batch[1].data());

    outcome.fds_reused += usize::from(carols_fd == bobs_fd);
    outcome.newcomers_closed += usize::from(!server.connections.contains_key(&carol));
    Ok(())
}

fn measure(design: Design) -> Result<Outcome> {
    let mut outcome = Outcome::default();
    (0..TRIALS).try_for_each(|_| trial(design, &mut outcome))?;
    Ok(outcome)
}

fn main() -> Result<()> {
    let columns = [
        ("fd as token", measure(Design::FdAsToken)?),
        ("with a generation", measure(Design::Generation)?),
        ("deferred close", measure(Design::DeferredClose)?),
    ];
    let title = format!("{TRIALS} batches, each with a close, an accept and a late hang-up");
    Table::new(title, columns)
        .count("fd numbers reused", |it| it.fds_reused)
        .count("newcomers wrongly closed", |it| it.newcomers_closed)
        .print();
    Ok(())
}

#[test]
fn a_bare_fd_delivers_the_old_hang_up_to_the_newcomer() -> Result<()> {
    let counts = |design| measure(design).map(|it| (it.fds_reused, it.newcomers_closed));
    assert_eq!(counts(Design::FdAsToken)?, (TRIALS, TRIALS));
    assert_eq!(counts(Design::Generation)?, (TRIALS, 0));
    assert_eq!(counts(Design::DeferredClose)?, (0, 0));
    Ok(())
}
