//! The generator against servers that misbehave.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpListener};
use std::thread;
use std::time::Duration;

use generator::{Errors, Group, Load, Outcome, Pace, Request, Traffic};
use harness::client::Protocol;

use crate::{reactor, serve};

const WINDOW: Duration = Duration::from_millis(100);
const SIZE: usize = 64;

fn echoes(connections: usize) -> Traffic {
    Traffic::new(Group::new(connections, Request::Echo { size: SIZE }))
}

/// An echo server for one client. After the greeting, `spoil` gets each message and the one before
/// it, and returns what to send, or `None` to hang up.
fn spoiler(spoil: fn(Vec<u8>, Vec<u8>) -> Option<Vec<u8>>) -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    thread::spawn(move || {
        let (mut client, _) = listener.accept().ok()?;
        let (mut message, mut previous) = (vec![0; SIZE], Vec::new());
        for number in 0.. {
            client.read_exact(&mut message).ok()?;
            let reply =
                if number < 2 { message.clone() } else { spoil(message.clone(), previous)? };
            client.write_all(&reply).ok()?;
            previous = message.clone();
        }
        Some(())
    });
    address
}

/// Runs until something goes wrong, however few requests a busy machine fits into one window.
fn first_failure(address: SocketAddr) -> Outcome {
    let mut load = Load::connect(address, &echoes(1), 1).unwrap();
    let mut runs = (0..10).map(|_| load.run(WINDOW, Pace::FlatOut).unwrap());
    runs.find(|outcome| outcome.errors.total() > 0).expect("no error was counted")
}

#[test]
fn a_flipped_bit_a_stale_reply_and_an_extra_byte_are_wrong() {
    let flipped = spoiler(|mut message, _| {
        message[SIZE - 1] ^= 1;
        Some(message)
    });
    let stale = spoiler(|_, previous| Some(previous));
    let padded = spoiler(|message, _| Some([message, vec![0]].concat()));
    for address in [flipped, stale, padded] {
        assert_eq!(first_failure(address).errors, Errors { wrong: 1, ..Errors::default() });
    }
}

#[test]
fn a_client_that_is_hung_up_on_is_lost() {
    let errors = first_failure(spoiler(|_, _| None)).errors;
    assert_eq!(errors, Errors { lost: 1, ..Errors::default() });
}

#[test]
fn a_dropped_byte_leaves_a_request_unanswered_and_in_the_tail() {
    let outcome = first_failure(spoiler(|message, _| Some(message[..SIZE - 1].to_vec())));
    assert_eq!(outcome.errors, Errors { unanswered: 1, ..Errors::default() });
    assert!(outcome.latency(1.0) > Duration::from_secs(2));
}

#[test]
fn idle_clients_that_are_closed_are_lost() {
    let server = reactor();
    let mut load = Load::connect(server.addr(), &Traffic { idle: 5, ..echoes(0) }, 1).unwrap();
    assert_eq!(load.run(WINDOW, Pace::FlatOut).unwrap().errors.total(), 0);
    drop(server);
    assert_eq!(load.run(WINDOW, Pace::FlatOut).unwrap().errors.lost, 5);
}

/// The server is stopped for the whole window, and for as long again.
#[test]
fn at_a_fixed_rate_a_stall_counts_against_every_request_that_it_delayed() {
    let window = Duration::from_millis(500);
    let server = reactor();
    let mut load = Load::connect(server.addr(), &echoes(4), 2).unwrap();
    server.stop();
    let outcome = thread::scope(|scope| {
        let running = scope.spawn(|| load.run(window, Pace::Fixed(1000.0)).unwrap());
        thread::sleep(3 * window);
        server.resume();
        running.join().unwrap()
    });
    assert_eq!(outcome.errors.total(), 0);
    assert!(outcome.served <= 4, "only one request a client can have been sent");
    assert!((499..=501).contains(&(outcome.served + outcome.unsent)), "{outcome:?}");
    assert!(outcome.latency(0.01) > window / 5, "{:?}", outcome.latency(0.01));
}

#[test]
fn requests_that_catch_up_after_a_stall_are_timed_from_when_they_were_due() {
    let server = reactor();
    let mut load = Load::connect(server.addr(), &echoes(4), 1).unwrap();
    server.stop();
    let outcome = thread::scope(|scope| {
        let running = scope.spawn(|| load.run(Duration::from_secs(2), Pace::Fixed(200.0)).unwrap());
        thread::sleep(Duration::from_millis(1500));
        server.resume();
        running.join().unwrap()
    });
    // Timed from their sending, only 4 of the 400 would be slow.
    assert!(outcome.latency(0.8) > Duration::from_millis(300), "{:?}", outcome.latency(0.8));
}

#[test]
fn the_count_of_requests_agrees_with_the_servers_own() {
    let server = serve(&["3"]).protocol(Protocol::Redis).start().unwrap();
    let mut auditor = server.connect().unwrap();
    let mut processed =
        || auditor.field("INFO", "total_commands_processed").unwrap().parse::<u64>().unwrap();
    let timed = Group { depth: 7, ..Group::new(5, Request::Store { size: 3000, keys: 50 }) };
    let background = Group { reconnect: true, ..Group::new(2, Request::Sleep { micros: 100 }) };
    let traffic = Traffic { background, ..Traffic::new(timed) };
    let mut load = Load::connect(server.addr(), &traffic, 3).unwrap();
    let before = processed();
    let outcome = load.run(5 * WINDOW, Pace::FlatOut).unwrap();
    assert_eq!(outcome.errors.total(), 0);
    assert_eq!(processed() - before - 1, outcome.served);
}
