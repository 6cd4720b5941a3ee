//! Which of a server's sockets is which. A trace and an epoll set both name them by inode.

use std::collections::BTreeSet;
use std::ffi::CString;

use nix::libc;

use crate::client::{Client, Mismatch};
use crate::observe::{Fd, listeners};
use crate::server::Server;

/// Connects a client that sends nothing, and returns it with the inode of the server's end.
pub fn connect_identified(server: &Server) -> Result<(Client, u64), Mismatch> {
    let observer = server.observe();
    let known: BTreeSet<u64> = observer.fds().iter().filter_map(Fd::socket).collect();
    let client = server.connect()?;
    let mut inode = None;
    let is_new = |fd: &Fd| fd.socket().is_some_and(|inode| !known.contains(&inode)) && is_tcp(fd);
    let _ = server.wait_until(|| {
        inode = observer.fds().into_iter().find(is_new).and_then(|fd| fd.socket());
        inode.is_some()
    });
    let unaccepted = || Mismatch::new("a socket for the new client", "none among the server's fds");
    Ok((client, inode.ok_or_else(unaccepted)?))
}

/// The inodes of the sockets that listen on the server's port.
pub fn listening_sockets(server: &Server) -> Vec<u64> {
    let on_its_port = listeners().into_iter().filter(|l| l.addr.port() == server.addr().port());
    on_its_port.map(|listener| listener.inode).collect()
}

/// A runtime may open sockets of other kinds for itself, at any time.
fn is_tcp(fd: &Fd) -> bool {
    let path = CString::new(format!("/proc/{}/fd/{}", fd.process, fd.number));
    let (path, key) = (path.expect("it has no zero byte"), c"system.sockprotoname");
    let mut name = [0u8; 32];
    // SAFETY: both strings end in a zero byte, and the kernel writes at most `name.len()` bytes.
    unsafe { libc::getxattr(path.as_ptr(), key.as_ptr(), name.as_mut_ptr().cast(), name.len()) };
    name.starts_with(b"TCP") || name.starts_with(b"MPTCP")
}
