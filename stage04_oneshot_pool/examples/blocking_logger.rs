//! Can one log line stop a server?
//!
//! Standard error is often a pipe, and a write to a full pipe blocks. When whatever reads the log
//! falls behind, the loop stops inside its logging call, and every client waits. The cure is to
//! pass lines to another thread through a bounded queue, and to drop and count what does not fit.
//! An unbounded queue would only trade the stall for a leak.

use std::io::{self, PipeWriter, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use harness::experiment::{Table, connection};
use nix::fcntl::{FcntlArg, fcntl};

const REQUESTS: usize = 1000;
const PATIENCE: Duration = Duration::from_secs(1);

/// Logs a line, and says whether it was kept.
type Log = Box<dyn FnMut(String) -> bool + Send>;

fn write_in_the_loop(mut pipe: PipeWriter) -> Log {
    Box::new(move |line| pipe.write_all(line.as_bytes()).is_ok())
}

fn queue_for_a_thread(mut pipe: PipeWriter) -> Log {
    let (queue, lines) = mpsc::sync_channel::<String>(256);
    thread::spawn(move || lines.iter().try_for_each(|it| pipe.write_all(it.as_bytes())));
    Box::new(move |line| queue.try_send(line).is_ok())
}

/// Echoes, with a log line for each request, and returns how many lines were dropped.
fn serve(mut socket: TcpStream, mut log: Log) -> Result<usize> {
    let mut dropped = 0;
    let mut request = [0];
    while socket.read(&mut request)? > 0 {
        let line = format!("{:<127}\n", "handled a request");
        dropped += usize::from(!log(line));
        socket.write_all(&request)?;
    }
    Ok(dropped)
}

#[derive(Default)]
struct Outcome {
    answered: usize,
    longest_wait: Duration,
    dropped: usize,
}

fn measure(logger: fn(PipeWriter) -> Log) -> Result<Outcome> {
    let (mut log_reader, pipe) = io::pipe()?;
    fcntl(&pipe, FcntlArg::F_SETPIPE_SZ(64 * 1024))?; // The default, where pages are 4 KiB.
    let (mut client, socket) = connection()?;
    let server = thread::spawn(move || serve(socket, logger(pipe)));

    // Nobody reads the log until the client has finished or given up.
    let mut outcome = Outcome::default();
    client.set_read_timeout(Some(PATIENCE))?;
    while outcome.answered < REQUESTS {
        let began = Instant::now();
        client.write_all(b"?")?;
        let reply = client.read_exact(&mut [0]);
        outcome.longest_wait = outcome.longest_wait.max(began.elapsed());
        match reply {
            Ok(()) => outcome.answered += 1,
            Err(_) => break,
        }
    }
    client.shutdown(Shutdown::Write)?;
    io::copy(&mut log_reader, &mut io::sink())?;
    outcome.dropped = server.join().expect("no panic")?;
    Ok(outcome)
}

fn main() -> Result<()> {
    let columns = [
        ("write in the loop", measure(write_in_the_loop)?),
        ("bounded queue", measure(queue_for_a_thread)?),
    ];
    let title = format!("{REQUESTS} requests, an unread log, {PATIENCE:?} of patience");
    Table::new(title, columns)
        .count("requests answered", |it| it.answered)
        .time("longest wait", |it| it.longest_wait)
        .count("log lines dropped", |it| it.dropped)
        .print();
    Ok(())
}

#[test]
fn a_full_pipe_stops_the_loop_but_not_a_queue() -> Result<()> {
    let trap = measure(write_in_the_loop)?;
    assert!(trap.answered < REQUESTS && trap.dropped == 0);
    let cure = measure(queue_for_a_thread)?;
    assert!(cure.answered == REQUESTS && cure.dropped > 0);
    Ok(())
}
