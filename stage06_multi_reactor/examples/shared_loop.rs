//! One loop shared by the threads, or a loop for each?
//!
//! When threads share an epoll set, any of them may get any connection. So each connection needs a
//! lock, and `EPOLLONESHOT` and a re-arm to keep its events in order (asio's strands do the same
//! job), and its data wanders from core to core. With a loop per thread none of that is needed.
//! The price is in the last row: a handler that blocks stalls the rest of its loop's clients.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread::{self, ThreadId};
use std::time::Duration;

use anyhow::Result;
use harness::experiment::{Table, connection, cpu_time};
use nix::sys::epoll::{Epoll, EpollCreateFlags, EpollEvent, EpollFlags};

const THREADS: usize = 4;
const CONNECTIONS: usize = 12;
const ROUNDS: usize = 500;
/// The request whose handler blocks.
const QUERY: u8 = b'Q';

struct Server {
    sets: Vec<Epoll>,
    /// Each socket, and the thread that served it last. With a loop per thread, each loop could
    /// own its sockets outright; here one table serves both designs.
    connections: Vec<Mutex<(TcpStream, Option<ThreadId>)>>,
    database: Mutex<()>,
    stop: AtomicBool,
}

#[derive(Default)]
struct Outcome {
    moves: usize,
    rearms: usize,
    cpu: Duration,
    stalled: usize,
}

impl Server {
    fn is_shared(&self) -> bool {
        self.sets.len() < THREADS
    }

    fn interest(&self, token: usize) -> EpollEvent {
        let mut flags = EpollFlags::EPOLLIN;
        flags.set(EpollFlags::EPOLLONESHOT, self.is_shared());
        EpollEvent::new(flags, token as u64)
    }

    fn run(&self, epoll: &Epoll) -> Result<Outcome> {
        let me = thread::current().id();
        let mut outcome = Outcome::default();
        let (mut events, mut request) = ([EpollEvent::empty()], [0]);
        while !self.stop.load(Relaxed) {
            if epoll.wait(&mut events, 20u8)? == 0 {
                continue;
            }
            let token = events[0].data() as usize;
            let (socket, last) = &mut *self.connections[token].lock().expect("no panic");
            outcome.moves += usize::from(last.replace(me).is_some_and(|last| last != me));
            socket.read_exact(&mut request)?;
            socket.write_all(&request)?;
            if request == [QUERY] {
                drop(self.database.lock());
            }
            if self.is_shared() {
                epoll.modify(&*socket, &mut self.interest(token))?;
                outcome.rearms += 1;
            }
        }
        outcome.cpu = cpu_time()?;
        Ok(outcome)
    }
}

/// Keeps every client busy for a while. Then blocks one handler, and counts who else gets no reply.
fn drive(clients: &[TcpStream], database: &Mutex<()>) -> Result<usize> {
    let ask = |mut client: &TcpStream| client.write_all(b"?");
    let hear = |mut client: &TcpStream| client.read_exact(&mut [0]);
    for _ in 0..ROUNDS {
        clients.iter().try_for_each(ask)?;
        clients.iter().try_for_each(hear)?;
    }

    let _busy = database.lock();
    (&clients[0]).write_all(&[QUERY])?;
    hear(&clients[0])?;
    let mut stalled = 0;
    for client in &clients[1..] {
        client.set_read_timeout(Some(Duration::from_millis(400)))?;
        ask(client)?;
        stalled += usize::from(hear(client).is_err());
    }
    Ok(stalled)
}

fn measure(sets: usize) -> Result<Outcome> {
    let sets = (0..sets).map(|_| Epoll::new(EpollCreateFlags::EPOLL_CLOEXEC));
    let mut server = Server {
        sets: sets.collect::<Result<_, _>>()?,
        connections: Vec::new(),
        database: Mutex::new(()),
        stop: AtomicBool::new(false),
    };
    let mut clients = Vec::new();
    for (token, epoll) in (0..CONNECTIONS).zip(server.sets.iter().cycle()) {
        let (client, socket) = connection()?;
        epoll.add(&socket, server.interest(token))?;
        server.connections.push(Mutex::new((socket, None)));
        clients.push(client);
    }

    thread::scope(|scope| {
        let sets = server.sets.iter().cycle().take(THREADS);
        let threads: Vec<_> = sets.map(|set| scope.spawn(|| server.run(set))).collect();
        let stalled = drive(&clients, &server.database);
        server.stop.store(true, Relaxed);

        let mut total = Outcome::default();
        for thread in threads {
            let share = thread.join().expect("no panic")?;
            total.moves += share.moves;
            total.rearms += share.rearms;
            total.cpu += share.cpu;
        }
        total.stalled = stalled?;
        Ok(total)
    })
}

fn main() -> Result<()> {
    let requests = CONNECTIONS * (ROUNDS + 1);
    let columns = [("one shared loop", measure(1)?), ("a loop per thread", measure(THREADS)?)];
    let title = format!("{THREADS} threads, {CONNECTIONS} connections, {requests} requests");
    Table::new(title, columns)
        .count("moves to another thread", |it| it.moves)
        .count("re-arms", |it| it.rearms)
        .time("CPU time per request", |it| it.cpu / requests as u32)
        .count("stalled by one blocked handler", |it| it.stalled)
        .print();
    Ok(())
}

#[test]
fn sharing_moves_connections_and_not_sharing_stalls_a_share() -> Result<()> {
    let shared = measure(1)?;
    assert!(shared.moves > CONNECTIONS, "{}", shared.moves);
    assert_eq!(shared.stalled, 0);
    let apart = measure(THREADS)?;
    assert_eq!((apart.moves, apart.stalled), (0, CONNECTIONS / THREADS - 1));
    Ok(())
}
