//! Why does epoll keep reporting a socket that was closed?
//!
//! An epoll set watches the open socket, not the fd number, and forgets it only when the *last* fd
//! for it is closed. If `dup`, `try_clone` or `fork` has made another, the events go on, and the
//! number that `EPOLL_CTL_DEL` needs is gone. So remove first, and close second.

use std::io::Write;

use anyhow::Result;
use harness::experiment::{Table, connection};
use nix::sys::epoll::{Epoll, EpollCreateFlags, EpollEvent, EpollFlags, EpollTimeout};

const WAITS: usize = 1000;

#[derive(Clone, Copy, PartialEq)]
enum Ending {
    CloseTheOnlyFd,
    CloseOneOfTwo,
    RemoveThenCloseOneOfTwo,
}

/// Counts the events that arrive for a socket after it was closed.
fn ghost_events(ending: Ending) -> Result<usize> {
    let (mut client, socket) = connection()?;
    let epoll = Epoll::new(EpollCreateFlags::EPOLL_CLOEXEC)?;
    epoll.add(&socket, EpollEvent::new(EpollFlags::EPOLLIN, 0))?;
    let mut events = [EpollEvent::empty()];
    client.write_all(b"hello")?;
    epoll.wait(&mut events, EpollTimeout::NONE)?;

    let _duplicate = match ending {
        Ending::CloseTheOnlyFd => None,
        _ => Some(socket.try_clone()?),
    };
    if ending == Ending::RemoveThenCloseOneOfTwo {
        epoll.delete(&socket)?;
    }
    drop(socket);

    (0..WAITS).map(|_| Ok(epoll.wait(&mut events, EpollTimeout::ZERO)?)).sum()
}

fn main() -> Result<()> {
    let columns = [
        ("close", ghost_events(Ending::CloseTheOnlyFd)?),
        ("dup, close", ghost_events(Ending::CloseOneOfTwo)?),
        ("dup, DEL, close", ghost_events(Ending::RemoveThenCloseOneOfTwo)?),
    ];
    let title = format!("{WAITS} waits after closing a socket that has input");
    Table::new(title, columns).count("events for the closed fd", |&events| events).print();
    Ok(())
}

#[test]
fn a_duplicate_keeps_a_closed_fd_in_the_set() -> Result<()> {
    assert_eq!(ghost_events(Ending::CloseTheOnlyFd)?, 0);
    assert_eq!(ghost_events(Ending::CloseOneOfTwo)?, WAITS);
    assert_eq!(ghost_events(Ending::RemoveThenCloseOneOfTwo)?, 0);
    Ok(())
}
