//! The capstone's HTTP responder, unchanged on every stage.

#[path = "../../examples/http/protocol.rs"]
mod protocol;

use anyhow::Result;
use assert_cmd::Command;
use harness::client::{Client, Protocol};

use crate::{Stage, run};
use protocol::Http;

const HELLO: &str = "Hello from the reactor!\n";
const SORRY: &str = "Sorry to keep you waiting.\n";
const CLOSE: &str = "Connection: close\r\n";

on_every_stage!(pipelined_requests_are_answered_in_order);
on_every_stage!(
    #[ignore = "needs curl"]
    curl
);

fn head(status: &str, body: &str, extra: &str) -> String {
    let length = body.len();
    format!(
        "HTTP/1.1 {status}\r\nContent-Type: text/plain\r\nContent-Length: {length}\r\n{extra}\r\n"
    )
}

fn pipelined_requests_are_answered_in_order(stage: Stage) -> Result<()> {
    let mut client = Client::connect(stage.host(Http::default())?, Protocol::Echo)?;
    let requests = "GET /?q HTTP/1.1\r\nHost: x\r\n\r\n\
                    \r\nHEAD / HTTP/1.1\n\n\
                    GET /slow HTTP/1.1\r\nCONNECTION: TE, Close\r\n\r\n\
                    GET /never-answered HTTP/1.1\r\n\r\n";
    let hello = head("200 OK", HELLO, "");
    let replies = [&hello, HELLO, &hello, &head("200 OK", SORRY, CLOSE), SORRY].concat();
    requests.bytes().try_for_each(|byte| client.send(&[byte]))?;
    client.expect(replies.as_bytes())?;
    Ok(client.expect_eof()?)
}

#[test]
fn what_it_cannot_answer_is_refused_and_closed() -> Result<()> {
    let address = Stage { number: 3, flags: &[] }.host(Http::default())?;
    let endless = format!("GET / HTTP/1.1\r\nCookie: {}", "x".repeat(9000));
    for (request, status) in [
        ("hello\n\n", "400 Bad Request"),
        ("GET / HTTP/2\r\n\r\n", "400 Bad Request"),
        ("GET / HTTP/1.1\r\nno colon\r\n\r\n", "400 Bad Request"),
        ("GET / HTTP/1.1\r\nContent-Length: 2\r\n\r\nhi", "400 Bad Request"),
        ("GET / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n", "400 Bad Request"),
        ("POST / HTTP/1.1\r\n\r\n", "501 Not Implemented"),
        (&endless, "431 Request Header Fields Too Large"),
    ] {
        let mut client = Client::connect(address, Protocol::Echo)?;
        let refusal = format!("HTTP/1.1 {status}\r\nContent-Length: 0\r\n{CLOSE}\r\n");
        client.exchange(request.as_bytes(), refusal.as_bytes())?;
        client.expect_eof()?;
    }
    Ok(())
}

fn curl(stage: Stage) -> Result<()> {
    let address = stage.host(Http::default())?;
    let curl = |flags: &[&str], paths: &[&str]| {
        run(Command::new("curl")
            .args(["--disable", "--silent", "--show-error", "--noproxy", "*"])
            .args(["--write-out", "[%{http_code}, %{num_connects} new]"])
            .args(flags)
            .args(paths.iter().map(|path| format!("http://{address}{path}"))))
    };
    assert_eq!(
        curl(&[], &["/", "/slow", "/missing"]),
        format!("{HELLO}[200, 1 new]{SORRY}[200, 0 new]Try / or /slow.\n[404, 0 new]")
    );
    assert_eq!(curl(&["--http1.0"], &["/", "/"]), format!("{HELLO}[200, 1 new]").repeat(2));
    assert_eq!(curl(&["--head"], &["/"]), head("200 OK", HELLO, "") + "[200, 1 new]");
    Ok(())
}
