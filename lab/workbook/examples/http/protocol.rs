//! Just enough HTTP/1.1 for curl: `GET` and `HEAD`, keep-alive, pipelining, no request bodies.
//!
//! `/` answers at once. `/slow` is a blocking job, which shows where each stage runs one.

use std::thread;
use std::time::Duration;

use common::{Buffer, Job, Next, Notice, Protocol};

/// Without a limit, a head that never ends would take all our memory.
const MAX_HEAD: usize = 8 * 1024;
const BAD_REQUEST: &str = "400 Bad Request";

/// One connection's state.
#[derive(Clone, Default)]
pub struct Http {
    /// The last request has been answered, or given to a job.
    finished: bool,
}

impl Protocol for Http {
    fn respond(&mut self, input: &mut Buffer, output: &mut Buffer) -> Next {
        if self.finished {
            return Next::Close;
        }
        // Stray line ends between requests are allowed.
        if matches!(input[0], b'\r' | b'\n') {
            input.consume(1);
            return Next::Continue;
        }
        let length = match head_length(&input[..input.len().min(MAX_HEAD)]) {
            Some(length) => length,
            None if input.len() < MAX_HEAD => return Next::Continue,
            None => return refuse("431 Request Header Fields Too Large", output),
        };
        let request = match Request::parse(&String::from_utf8_lossy(&input[..length])) {
            Ok(request) => request,
            Err(status) => return refuse(status, output),
        };

        // A last request is left in the input, so that we are called again after a job, to close.
        self.finished = request.last;
        if !request.last {
            input.consume(length);
        }
        match request.path.as_str() {
            "/" => output.extend(&request.reply("200 OK", "Hello from the reactor!\n")),
            "/slow" => return Next::Run(Job::new(move || slow_page(&request))),
            _ => output.extend(&request.reply("404 Not Found", "Try / or /slow.\n")),
        }
        if self.finished { Next::Close } else { Next::Continue }
    }

    fn notice(notice: Notice) -> Option<&'static [u8]> {
        Some(match notice {
            Notice::RequestTimedOut => b"HTTP/1.1 408 Request Timeout\r\nContent-Length: 0\r\n\r\n",
            Notice::TooManyClients | Notice::JobTimedOut => {
                b"HTTP/1.1 503 Service Unavailable\r\nContent-Length: 0\r\n\r\n"
            }
        })
    }
}

fn slow_page(request: &Request) -> Vec<u8> {
    thread::sleep(Duration::from_millis(500));
    request.reply("200 OK", "Sorry to keep you waiting.\n")
}

/// Framing: a head ends with its first empty line. A bare LF will do, so that `nc` works too.
fn head_length(input: &[u8]) -> Option<usize> {
    let mut length = 0;
    for line in input.split_inclusive(|&byte| byte == b'\n') {
        length += line.len();
        if matches!(line, b"\r\n" | b"\n") {
            return Some(length);
        }
    }
    None
}

/// After a request that we do not understand, we cannot tell where the next one starts.
fn refuse(status: &str, output: &mut Buffer) -> Next {
    let reply = format!("HTTP/1.1 {status}\r\nContent-Length: 0\r\nConnection: close\r\n\r\n");
    output.extend(reply.as_bytes());
    Next::Close
}

struct Request {
    path: String,
    wants_body: bool,
    /// Whether the connection ends after the reply.
    last: bool,
}

impl Request {
    /// The error is the status to refuse it with.
    fn parse(head: &str) -> Result<Self, &'static str> {
        let mut lines = head.lines().take_while(|line| !line.is_empty());
        let words: Vec<_> = lines.next().unwrap_or("").split_whitespace().collect();
        let [method, target, version @ ("HTTP/1.0" | "HTTP/1.1")] = words[..] else {
            return Err(BAD_REQUEST);
        };
        if !matches!(method, "GET" | "HEAD") {
            return Err("501 Not Implemented");
        }
        let mut last = version == "HTTP/1.0";
        for line in lines {
            let line = line.to_ascii_lowercase();
            let (name, value) = line.split_once(':').ok_or(BAD_REQUEST)?;
            match (name.trim(), value.trim()) {
                ("connection", options) => {
                    last |= options.split(',').any(|it| it.trim() == "close")
                }
                ("content-length", "0") => {}
                // A body that we did not skip would be taken for the next request.
                ("content-length" | "transfer-encoding", _) => return Err(BAD_REQUEST),
                _ => {}
            }
        }
        let (path, _query) = target.split_once('?').unwrap_or((target, ""));
        Ok(Self { path: path.to_owned(), wants_body: method == "GET", last })
    }

    fn reply(&self, status: &str, body: &str) -> Vec<u8> {
        let length = body.len();
        let close = if self.last { "Connection: close\r\n" } else { "" };
        let body = if self.wants_body { body } else { "" };
        format!(
            "HTTP/1.1 {status}\r\nContent-Type: text/plain\r\n\
             Content-Length: {length}\r\n{close}\r\n{body}"
        )
        .into_bytes()
    }
}
