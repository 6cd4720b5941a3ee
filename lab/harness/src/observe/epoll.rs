//! Epoll sets, as `/proc/PID/fdinfo` lists them.

use std::os::fd::RawFd;

use nix::sys::epoll::EpollFlags;
use nix::unistd::Pid;
use procfs::process::FDTarget;

use super::Fd;

/// One epoll instance.
#[derive(Debug, Clone)]
pub struct EpollSet {
    /// The process that holds it.
    pub process: Pid,
    /// Its own fd.
    pub fd: RawFd,
    /// What is registered in it.
    pub interests: Vec<Interest>,
}

/// One registration in an epoll set.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Interest {
    /// The fd that was registered.
    pub fd: RawFd,
    /// The events and modes. The kernel adds ERR and HUP; a fired ONESHOT has no events left.
    pub flags: EpollFlags,
    /// The token that comes back with each event.
    pub data: u64,
    /// The inode of the file, to match with [`Fd::socket`] or [`super::Listener::inode`].
    pub inode: u64,
}

impl EpollSet {
    pub(super) fn read(fd: &Fd) -> Option<Self> {
        if !matches!(&fd.target, FDTarget::AnonInode(kind) if kind == "[eventpoll]") {
            return None;
        }
        Some(Self {
            process: fd.process,
            fd: fd.number,
            interests: fd.info()?.lines().filter_map(Interest::parse).collect(),
        })
    }
}

impl Interest {
    fn parse(line: &str) -> Option<Self> {
        let field = |name| line.split_once(name)?.1.split_whitespace().next();
        let hex = |name| u64::from_str_radix(field(name)?, 16).ok();
        Some(Self {
            fd: field("tfd:")?.parse().ok()?,
            flags: EpollFlags::from_bits_retain(hex("events:")? as i32),
            data: hex("data:")?,
            inode: hex("ino:")?,
        })
    }
}

#[cfg(test)]
mod tests {
    use std::net::TcpListener;
    use std::os::fd::AsRawFd;

    use nix::sys::epoll::{Epoll, EpollCreateFlags, EpollEvent};

    use super::*;
    use crate::observe::{Observer, listeners};

    #[test]
    fn a_registration_is_read_back_with_its_flags_and_token() {
        let socket = TcpListener::bind("127.0.0.1:0").unwrap();
        let epoll = Epoll::new(EpollCreateFlags::EPOLL_CLOEXEC).unwrap();
        let asked = EpollFlags::EPOLLIN | EpollFlags::EPOLLET;
        let token = u64::MAX - 7;
        epoll.add(&socket, EpollEvent::new(asked, token)).unwrap();

        let addr = socket.local_addr().unwrap();
        let listener = listeners().into_iter().find(|l| l.addr == addr).unwrap();
        let expected = Interest {
            fd: socket.as_raw_fd(),
            flags: asked | EpollFlags::EPOLLERR | EpollFlags::EPOLLHUP,
            data: token,
            inode: listener.inode,
        };
        let sets = Observer::new(Pid::this()).epoll_sets();
        assert!(sets.iter().any(|set| set.interests == [expected]));
    }
}
