use common::{Buffer, Pause, Redis, Session};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

/// What a client that sends `pieces` gets back. `<close>` stands for the server's EOF.
fn talk<'a>(server: &Redis, pieces: impl IntoIterator<Item = &'a [u8]>) -> String {
    let mut session = Session::open(server).unwrap();
    let (mut input, mut output, mut replies) = (Buffer::new(), Buffer::new(), String::new());
    for piece in pieces {
        input.extend(piece);
        loop {
            let pause = session.respond(&mut input, &mut output);
            replies += &String::from_utf8_lossy(&output);
            output.clear();
            match pause {
                Pause::NeedsInput => break,
                Pause::OutputFull => {}
                Pause::Job(job) => output.extend(&job.run().unwrap()),
                Pause::Close => return replies + "<close>",
            }
        }
    }
    replies
}

fn server() -> Redis {
    Redis::new(usize::MAX)
}

fn ask(requests: &str) -> String {
    talk(&server(), [requests.as_bytes()])
}

fn array(words: &[&str]) -> String {
    let bulks: String = words.iter().map(|word| format!("${}\r\n{word}\r\n", word.len())).collect();
    format!("*{}\r\n{bulks}", words.len())
}

#[test]
fn commands_get_their_replies() {
    for (requests, replies) in [
        ("PING\r\nping hi\nEcHo  ''  \n", "+PONG\r\n$2\r\nhi\r\n$0\r\n\r\n"),
        ("GET k\nSET k v\nGET k\nDEL k k x\n", "$-1\r\n+OK\r\n$1\r\nv\r\n:1\r\n"),
        ("INCR n\nINCRBY n -11\nGET n\n", ":1\r\n:-10\r\n$3\r\n-10\r\n"),
        ("ECHO \"a b\\x41\\n\"\nECHO 'it\\'s'\n", "$5\r\na bA\n\r\n$4\r\nit's\r\n"),
        ("\n \r\n*0\r\n*-1\r\n*1\n$4\nPING\n", "+PONG\r\n"),
        ("DEBUG SLEEP 0\nDEBUG SPIN 1\nPING\n", "+OK\r\n+OK\r\n+PONG\r\n"),
        ("CONFIG GET save\n", "*2\r\n$4\r\nsave\r\n$0\r\n\r\n"),
        ("INFO clients\nINFO nope\n", "$32\r\n# Clients\r\nconnected_clients:1\r\n\r\n$0\r\n\r\n"),
        ("QUIT\nPING\n", "+OK\r\n<close>"),
        ("POST / HTTP/1.1\r\n\r\nSET k v\r\n", "<close>"),
    ] {
        assert_eq!(ask(requests), replies, "{requests:?}");
    }
}

#[test]
fn a_bad_command_gets_one_error_and_changes_nothing() {
    for bad in [
        "NOPE",
        "\"a\\r\\n+OK\"",
        "GET",
        "SET k w EX 1",
        "INCR k",
        "INCRBY n +1",
        "INCRBY n 01",
        "INCR max",
        "DEBUG SLEEP 61",
        "DEBUG SLEEP -1",
        "DEBUG SLEEP nan",
        "DEBUG SPIN 1000001",
        "HELLO 4",
        "HELLO 3 AUTH a b",
        "COMMAND",
        "CLIENT KILL",
        "CONFIG SET save x",
    ] {
        let replies = ask(&format!("SET k v\nSET max {}\n{bad}\nGET k\nGET n\n", i64::MAX));
        let lines: Vec<_> = replies.lines().collect();
        assert!(lines[2].starts_with("-ERR") || lines[2].starts_with("-NOPROTO"), "{replies}");
        assert_eq!(lines[3..], ["$1", "v", "$-1"], "{bad}");
    }
}

#[test]
fn a_protocol_error_follows_the_earlier_replies_and_closes() {
    let long_line = "x".repeat(64 * 1024 + 1);
    for bad in [
        "*x\r\n",
        "*\r\n",
        "*01\r\n",
        "*99999999\r\n",
        "*1\r\n+a\r\n",
        "*1\r\n$-1\r\n",
        "*1\r\n$1\r\nab",
        "*1\r\n$3\r\nab\r\n",
        "*1\r\n$67108864\r\n",
        "*1\r\n$9999999999999999999",
        "ECHO \"a\n",
        "ECHO 'a'b\n",
        &long_line,
    ] {
        let replies = ask(&format!("PING\r\n{bad}"));
        assert!(replies.starts_with("+PONG\r\n-ERR Protocol error: "), "{bad:.20}: {replies}");
        assert!(replies.ends_with("\r\n<close>"), "{bad:.20}: {replies}");
    }
}

#[test]
fn the_longest_line_is_served() {
    let message = "x".repeat(64 * 1024 - "ECHO ".len());
    assert!(ask(&format!("ECHO {message}\r\n")).ends_with(&format!("\n{message}\r\n")));
}

#[test]
fn hello_3_changes_the_dialect() {
    let replies = ask("HELLO 3\nGET k\nHELLO 2\nGET k\n");
    assert!(replies.starts_with("%7\r\n") && replies.contains("\r\n_\r\n*14\r\n"), "{replies}");
    assert!(replies.ends_with("\r\n$-1\r\n"), "{replies}");
}

#[test]
fn info_counts_clients_and_commands() {
    let server = server();
    let _other = Session::open(&server).unwrap();
    talk(&server, [&b"PING\n"[..]]);
    let info = talk(&server, [&b"PING\nINFO\n"[..]]);
    for line in ["# Server", "connected_clients:2", "total_commands_processed:2"] {
        assert!(info.contains(&format!("\n{line}\r\n")), "{info}");
    }
}

#[test]
fn a_full_store_refuses_a_write_and_recovers_after_a_delete() {
    let value = "v".repeat(600);
    let requests = format!(
        "SET a {value}\nSET b {value}\nSET a {value}{value}\nGET b\nDEL a\nSET b {value}\n"
    );
    let replies = talk(&Redis::new(1000), [requests.as_bytes()]);
    let starts: Vec<_> = replies.lines().map(|line| line.split(' ').next().unwrap()).collect();
    assert_eq!(starts, ["+OK", "-OOM", "-OOM", "$-1", ":1", "+OK"]);
}

#[test]
fn values_survive_the_table_growing_and_shrinking() {
    let value = |key: usize| "v".repeat(key % 50);
    let set = (0..2000).map(|key| array(&["SET", &key.to_string(), &value(key)]));
    let delete = (100..2000).map(|key| format!("DEL {key}\n"));
    let get = (0..100).map(|key| format!("GET {key}\n"));
    let values: String =
        (0..100).map(|key| format!("${}\r\n{}\r\n", key % 50, value(key))).collect();
    let expected = "+OK\r\n".repeat(2000) + &":1\r\n".repeat(1900) + &values;
    assert_eq!(ask(&set.chain(delete).chain(get).collect::<String>()), expected);
}

/// A parser that started again with each piece would walk 10^10 words here, and never finish.
#[test]
fn a_long_request_in_small_pieces_is_parsed_once() {
    let request = array(&[&["DEL"][..], &["k"; 200_000]].concat());
    assert_eq!(talk(&server(), request.as_bytes().chunks(5)), ":0\r\n");
}

/// Requests in both forms, with the odd fragment that makes no sense.
fn requests() -> impl Strategy<Value = String> {
    let names = ["GET", "set", "DEL", "INCR", "INCRBY", "ECHO", "PING", "NOPE"];
    let words = ["a", "b", "7", "", "-3", "\r\n", "a value that is too long to be kept inline"];
    let request = (select(names.to_vec()), vec(select(words.to_vec()), 0..3))
        .prop_map(|(name, args)| [vec![name], args].concat());
    let piece = prop_oneof![
        30 => request.clone().prop_map(|words| array(&words)),
        10 => request.prop_map(|words| words.join(" ") + "\n"),
        3 => Just("DEBUG SLEEP 0\r\n".to_owned()),
        1 => "[*$0-9\r\n\"'-]{1,6}",
    ];
    vec(piece, 0..80).prop_map(|pieces| pieces.concat())
}

proptest! {
    #[test]
    fn any_split_gives_the_same_replies(requests in requests(), sizes in vec(1..200_usize, 1..8)) {
        let mut rest = requests.as_bytes();
        let pieces = sizes.iter().cycle().map_while(|&size| {
            rest.split_off(..size.min(rest.len())).filter(|piece| !piece.is_empty())
        });
        let whole = ask(&requests);
        prop_assert_eq!(&talk(&server(), pieces), &whole);
        prop_assert_eq!(&talk(&server(), requests.as_bytes().chunks(1)), &whole);
    }

    /// A session turns a panic into a close, but a silent one: the parser's own closes say why.
    #[test]
    fn no_bytes_cause_a_panic(requests in requests(), damage in vec(any::<(usize, u8)>(), 0..20)) {
        let mut bytes = (requests + "\n").into_bytes();
        for (at, byte) in damage {
            let at = at % bytes.len();
            bytes[at] = byte;
        }
        let replies = talk(&server(), [&bytes[..]]);
        if let Some(replies) = replies.strip_suffix("<close>") {
            let last = replies.lines().last().unwrap_or_default();
            prop_assert!(last.starts_with("-ERR Protocol error: "), "{}", last);
        }
    }
}
