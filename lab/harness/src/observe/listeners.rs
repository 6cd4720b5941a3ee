//! The machine's listening TCP sockets.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::net::{IpAddr, SocketAddr};

/// A listening socket.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Listener {
    /// Where it listens.
    pub addr: SocketAddr,
    /// How many clients wait to be accepted.
    pub queued: usize,
    /// Names the socket in `/proc/PID/fd`.
    pub inode: u64,
}

/// Every listening TCP socket. The kernel lists them first, so we stop reading there: procfs's own
/// parser would go on through tens of thousands of connections.
pub fn listeners() -> Vec<Listener> {
    let tables = ["/proc/net/tcp", "/proc/net/tcp6"].into_iter();
    let tables = tables.filter_map(|path| File::open(path).ok());
    let rows = |table| BufReader::new(table).lines().map_while(Result::ok).skip(1);
    tables.flat_map(|table| rows(table).map_while(|row| parse(&row))).collect()
}

fn parse(row: &str) -> Option<Listener> {
    const LISTEN: &str = "0A";
    let fields: Vec<_> = row.split_whitespace().collect();
    let [_, local, _, LISTEN, queues, _, _, _, _, inode, ..] = fields[..] else {
        return None;
    };
    let (ip, port) = local.split_once(':')?;
    Some(Listener {
        addr: SocketAddr::new(parse_ip(ip)?, u16::from_str_radix(port, 16).ok()?),
        queued: usize::from_str_radix(queues.split_once(':')?.1, 16).ok()?,
        inode: inode.parse().ok()?,
    })
}

/// An address is printed as 32-bit words, each in the machine's byte order.
fn parse_ip(hex: &str) -> Option<IpAddr> {
    let mut bytes = Vec::new();
    for start in (0..hex.len()).step_by(8) {
        let word = u32::from_str_radix(hex.get(start..start + 8)?, 16).ok()?;
        bytes.extend(word.to_ne_bytes());
    }
    match <[u8; 4]>::try_from(bytes) {
        Ok(v4) => Some(v4.into()),
        Err(bytes) => Some(IpAddr::from(<[u8; 16]>::try_from(bytes).ok()?).to_canonical()),
    }
}
