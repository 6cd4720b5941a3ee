//! What the kernel has done with our bytes since `write` returned.

use std::io;
use std::mem::MaybeUninit;
use std::net::TcpStream;
use std::os::fd::AsRawFd;
use std::time::Duration;

use nix::errno::Errno;
use nix::libc;

use crate::clock::Moment;

/// The kernel keeps this time in ticks of up to 10 ms.
const TICK: Duration = Duration::from_millis(10);

/// When the kernel last sent any data on `stream`.
///
/// A send buffer holds megabytes, and is not writable again until a third of it has gone. A slow
/// download can be moving all that time without a single event for us to see.
pub fn last_sent(stream: &TcpStream) -> io::Result<Moment> {
    let ago = Duration::from_millis(query(stream)?.tcpi_last_data_sent.into());
    // Rounded up, so that a timeout is never early.
    Ok(Moment::now().after(TICK).before(ago))
}

/// Whether the client's kernel has acknowledged everything that we wrote to `stream`.
pub fn all_delivered(stream: &TcpStream) -> io::Result<bool> {
    let info = query(stream)?;
    Ok(info.tcpi_notsent_bytes == 0 && info.tcpi_unacked == 0)
}

fn query(stream: &TcpStream) -> io::Result<libc::tcp_info> {
    let mut info = MaybeUninit::<libc::tcp_info>::zeroed();
    let mut size = size_of_val(&info) as libc::socklen_t;
    let (fd, place) = (stream.as_raw_fd(), info.as_mut_ptr().cast());
    // SAFETY: nix has no wrapper for TCP_INFO. The kernel writes at most `size` bytes to `place`,
    // and the struct is all integers, so it is valid whichever of them stay zero.
    unsafe {
        Errno::result(libc::getsockopt(fd, libc::IPPROTO_TCP, libc::TCP_INFO, place, &mut size))?;
        Ok(info.assume_init())
    }
}
