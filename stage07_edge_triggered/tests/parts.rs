//! Stage 7's promise about memory, checked from inside: this process is the server.

use std::alloc::{GlobalAlloc, Layout, System};
use std::io::{Read, Write};
use std::net::TcpStream;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread;

use clap::{Args, Command, FromArgMatches};
use common::{Echo, Model};
use stage07_edge_triggered::Server;

static ALLOCATIONS: AtomicUsize = AtomicUsize::new(0);

struct Counting;

// SAFETY: every call is passed on, unchanged, to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.fetch_add(1, Relaxed);
        // SAFETY: our caller's promises are the ones that `System` asks for.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: as above.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

#[test]
fn an_echo_allocates_nothing() -> anyhow::Result<()> {
    let flags =
        Server::augment_args(Command::new("test")).get_matches_from(["test", "--threads=1"]);
    let server = Server::from_arg_matches(&flags)?;
    let listener = common::listen("127.0.0.1:0".parse()?)?;
    let mut client = TcpStream::connect(listener.local_addr()?)?;
    thread::spawn(move || server.serve(listener, Echo));

    let mut allocations_in = |requests: usize| -> anyhow::Result<usize> {
        let before = ALLOCATIONS.load(Relaxed);
        for request in 0..requests {
            let (sent, mut received) = ([request as u8; 64], [0; 64]);
            client.write_all(&sent)?;
            client.read_exact(&mut received)?;
            assert_eq!(received, sent);
        }
        Ok(ALLOCATIONS.load(Relaxed) - before)
    };
    assert!(allocations_in(10)? > 0, "starting up allocates, so the counter works");
    // Other threads may still be starting, so the best of a few runs counts.
    let runs = (0..10).map(|_| allocations_in(200)).collect::<anyhow::Result<Vec<_>>>()?;
    assert!(runs.contains(&0), "{runs:?}");
    Ok(())
}
