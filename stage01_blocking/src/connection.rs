//! One client, from its first byte to its last. The thread's stack remembers where we are.

use std::io::{self, BufRead, BufReader, Write};
use std::net::{Shutdown, TcpStream};
use std::os::fd::{AsFd, AsRawFd};

use common::{Buffer, Pause, Protocol, Session};
use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::socket::{MsgFlags, send};

const READ_SIZE: usize = 64 * 1024;

/// Reads, responds and writes until either side has had enough.
pub fn converse<P: Protocol>(stream: &TcpStream, mut session: Session<P>) -> io::Result<()> {
    let mut reader = BufReader::with_capacity(READ_SIZE, stream);
    let (mut input, mut output) = (Buffer::new(), Buffer::new());
    loop {
        match session.respond(&mut input, &mut output) {
            Pause::NeedsInput => {
                if session.has_room(&output) {
                    write_until_readable(stream, &mut output)?;
                } else {
                    write_all(stream, &mut output)?;
                }
                if read(&mut reader, &mut input)? == 0 {
                    // The client has finished sending, but it may well be listening still.
                    return write_all(stream, &mut output);
                }
            }
            Pause::OutputFull => write_all(stream, &mut output)?,
            Pause::Job(job) => {
                write_some(stream, &mut output)?;
                // Blocking here holds up this client and no other.
                match job.run() {
                    Some(reply) => output.extend(&reply),
                    None => return close(&mut reader, output),
                }
            }
            Pause::Close => return close(&mut reader, output),
        }
    }
}

/// Waits for some bytes and adds them to `input`. Returns how many: 0 is the end of the stream.
fn read(reader: &mut BufReader<&TcpStream>, input: &mut Buffer) -> io::Result<usize> {
    input.shrink();
    let bytes = reader.fill_buf()?;
    let count = bytes.len();
    input.extend(bytes);
    reader.consume(count);
    Ok(count)
}

/// Waits until the kernel has taken every byte. We read nothing meanwhile, so a client that does
/// not read is soon unable to write: that is backpressure, and here it comes for free.
fn write_all(mut stream: &TcpStream, output: &mut Buffer) -> io::Result<()> {
    stream.write_all(output)?;
    *output = Buffer::new();
    Ok(())
}

/// Sends what the kernel has room for just now, and does not wait.
fn write_some(stream: &TcpStream, output: &mut Buffer) -> io::Result<()> {
    if !output.is_empty() {
        match send(stream.as_raw_fd(), output, MsgFlags::MSG_DONTWAIT | MsgFlags::MSG_NOSIGNAL) {
            Err(Errno::EAGAIN) => {}
            sent => output.consume(sent?),
        }
    }
    output.shrink();
    Ok(())
}

/// Like `write_all`, but returns early if the socket is full and the client has more to say.
///
/// Some clients write a whole pipeline before they read. If we blocked in `write` too, neither
/// side would move again. A blocking call waits for one thing, and here we need either of two:
/// that is what `poll` is for, and stage 2 builds a whole server on it.
fn write_until_readable(stream: &TcpStream, output: &mut Buffer) -> io::Result<()> {
    write_some(stream, output)?;
    while !output.is_empty() {
        let mut either = [PollFd::new(stream.as_fd(), PollFlags::POLLIN | PollFlags::POLLOUT)];
        match poll(&mut either, PollTimeout::NONE) {
            Ok(_) if either[0].revents() == Some(PollFlags::POLLIN) => break,
            Ok(_) | Err(Errno::EINTR) => write_some(stream, output)?,
            Err(errno) => return Err(errno.into()),
        }
    }
    Ok(())
}

/// Ends the connection from our side. Closing a socket that has unread input resets it, which
/// destroys the replies still on their way, so we discard input until the client closes too.
fn close(reader: &mut BufReader<&TcpStream>, mut output: Buffer) -> io::Result<()> {
    let stream = *reader.get_ref();
    loop {
        write_until_readable(stream, &mut output)?;
        if output.is_empty() || read(reader, &mut Buffer::new())? == 0 {
            break;
        }
    }
    write_all(stream, &mut output)?;
    stream.shutdown(Shutdown::Write)?;
    io::copy(reader, &mut io::sink()).map(drop)
}
