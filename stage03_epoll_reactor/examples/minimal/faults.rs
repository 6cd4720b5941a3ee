//! Shows each fault that `minimal.rs` admits to.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use harness::experiment::{FdShortage, interrupt};
use nix::libc::EMFILE;

const PATIENCE: Duration = Duration::from_secs(10);

type Server = JoinHandle<io::Result<()>>;

/// One test, because a shortage of descriptors would hit any other that ran beside it.
#[test]
fn it_echoes_and_has_all_three_faults() -> Result<()> {
    dies_of_one_client_too_many()?;
    dies_of_a_signal()?;
    loses_bytes()
}

fn loses_bytes() -> Result<()> {
    let (_server, mut client) = start()?;
    // More than the kernel will buffer while the client is not reading.
    let sent = vec![b'x'; 64 << 20];
    client.write_all(&sent)?;
    client.shutdown(Shutdown::Write)?;
    let received = io::copy(&mut client, &mut io::sink())? as usize;
    assert!(0 < received && received < sent.len(), "{received} bytes");
    Ok(())
}

fn dies_of_a_signal() -> Result<()> {
    let (server, _client) = start()?;
    let error = cause_of_death(server, interrupt)?;
    assert_eq!(error.kind(), ErrorKind::Interrupted);
    Ok(())
}

fn dies_of_one_client_too_many() -> Result<()> {
    let (server, mut bystander) = start()?;
    // Room for the newcomer's end of its connection, but not for the server's.
    let _shortage = FdShortage::leaving(1)?;
    // The server may be dead, and the connection reset, before `connect` returns.
    let _newcomer = TcpStream::connect(bystander.peer_addr()?);
    let error = cause_of_death(server, |_| Ok(()))?;
    assert_eq!(error.raw_os_error(), Some(EMFILE));
    assert_eq!(bystander.read(&mut [0])?, 0);
    Ok(())
}

/// A server, and a client that has seen it work.
fn start() -> Result<(Server, TcpStream)> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let mut client = TcpStream::connect(listener.local_addr()?)?;
    let server = thread::spawn(|| super::serve(listener));

    client.set_read_timeout(Some(PATIENCE))?;
    client.write_all(b"hello")?;
    let mut reply = [0; 5];
    client.read_exact(&mut reply)?;
    assert_eq!(&reply, b"hello");
    Ok((server, client))
}

fn cause_of_death(server: Server, prod: impl Fn(&Server) -> io::Result<()>) -> Result<io::Error> {
    let deadline = Instant::now() + PATIENCE;
    while !server.is_finished() {
        ensure!(Instant::now() < deadline, "the server survived");
        prod(&server)?;
        thread::sleep(Duration::from_millis(1));
    }
    Ok(server.join().expect("no panic").unwrap_err())
}
