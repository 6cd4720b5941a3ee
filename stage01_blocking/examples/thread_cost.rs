//! What does a thread per connection cost?
//!
//! A thread's stack is *reserved* whole, but only the pages that it touches take memory, so a
//! smaller stack saves address space and little else. The costs that remain are those pages, the
//! time to start the thread, and a sleep and a wake-up for every request. The last column is where
//! stage 2 is going. (The kernel also keeps a stack for each thread, which is not counted here.)

use std::io::{Read, Write};
use std::net::TcpStream;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use harness::experiment::{Table, connection, sleeps};
use procfs::process::Process;

const CONNECTIONS: usize = 400;
const ROUNDS: usize = 10;
const KIB: usize = 1024;

/// Everything is per connection, except `sleeps`.
struct Cost {
    reserved: usize,
    touched: usize,
    start: Duration,
    sleeps: usize,
}

/// Echoes a byte on each socket in turn, and returns how often that put the thread to sleep.
///
/// With more than one socket this works only because every client speaks in every round. A real
/// server has to ask the kernel who has spoken.
fn serve(sockets: &[TcpStream]) -> Result<usize> {
    let before = sleeps()?;
    let mut byte = [0];
    for _ in 0..ROUNDS {
        for mut socket in sockets {
            socket.read_exact(&mut byte)?;
            socket.write_all(&byte)?;
        }
    }
    Ok(sleeps()? - before)
}

fn ask_everyone(clients: &[TcpStream]) -> Result<()> {
    clients.iter().try_for_each(|mut it| it.write_all(b"?"))?;
    for mut client in clients {
        client.read_exact(&mut [0])?;
    }
    Ok(())
}

/// The bytes of writable memory that this process has reserved, and the bytes that are in RAM.
fn memory() -> Result<(usize, usize)> {
    let pages = Process::myself()?.statm()?;
    let page = procfs::page_size() as usize;
    Ok((pages.data as usize * page, pages.resident as usize * page))
}

fn measure(connections_per_thread: usize, stack: usize) -> Result<Cost> {
    let pairs = (0..CONNECTIONS).map(|_| connection());
    let (clients, sockets): (Vec<_>, Vec<_>) = pairs.collect::<Result<_, _>>()?;
    let before = memory()?;

    thread::scope(|scope| {
        // If a spawn fails, dropping the clients is what lets the earlier threads end.
        let clients = clients;
        let began = Instant::now();
        let mut threads = Vec::new();
        for share in sockets.chunks(connections_per_thread) {
            let builder = thread::Builder::new().stack_size(stack);
            threads.push(builder.spawn_scoped(scope, || serve(share))?);
        }
        let start = began.elapsed();

        ask_everyone(&clients)?;
        let after = memory()?;
        (1..ROUNDS).try_for_each(|_| ask_everyone(&clients))?;

        let sleeps = threads.into_iter().map(|it| it.join().expect("no panic"));
        Ok(Cost {
            reserved: after.0.saturating_sub(before.0) / CONNECTIONS,
            touched: after.1.saturating_sub(before.1) / CONNECTIONS,
            start: start / CONNECTIONS as u32,
            sleeps: sleeps.sum::<Result<_>>()?,
        })
    })
}

fn main() -> Result<()> {
    let columns = [
        ("a thread each", measure(1, 2048 * KIB)?),
        ("with 64 KiB stacks", measure(1, 64 * KIB)?),
        ("one thread", measure(CONNECTIONS, 2048 * KIB)?),
    ];
    let title = format!("{CONNECTIONS} connections, {ROUNDS} requests on each");
    Table::new(title, columns)
        .count("bytes reserved per connection", |it| it.reserved)
        .count("bytes touched per connection", |it| it.touched)
        .time("start-up per connection", |it| it.start)
        .count("sleeps in all", |it| it.sleeps)
        .print();
    Ok(())
}

#[test]
fn a_thread_reserves_much_touches_little_and_sleeps_for_every_request() -> Result<()> {
    let threads = measure(1, 2048 * KIB)?;
    assert!(threads.reserved >= 2048 * KIB);
    assert!((4 * KIB..512 * KIB).contains(&threads.touched));
    assert!(threads.sleeps > CONNECTIONS * ROUNDS / 2);

    let small = measure(1, 64 * KIB)?;
    assert!(small.reserved < threads.reserved / 4);
    assert!(small.touched > 2 * KIB);

    assert!(measure(CONNECTIONS, 2048 * KIB)?.touched < threads.touched / 4);
    Ok(())
}
