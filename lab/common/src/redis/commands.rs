//! What each command does.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{MutexGuard, PoisonError};
use std::time::{Duration, Instant};
use std::{hint, thread};

use super::Shared;
use super::reply::{OK, Reply, Version};
use super::request::{Word, integer};
use super::store::{OutOfMemory, Store};
use crate::logging::thread_name;
use crate::{Buffer, ConnectionId, Job, Next};

/// The Redis whose replies we match. Clients choose their features by this number.
const REDIS_VERSION: &str = "7.0.0";
const NOT_AN_INTEGER: &str = "ERR value is not an integer or out of range";

/// The text of an error reply.
struct Error(String);

/// Executes a run of one client's requests, and locks the store at most once for all of them.
pub struct Batch<'a> {
    store: LazyLock<'a>,
    id: ConnectionId,
    reply: Reply<'a>,
    executed: u64,
}

struct LazyLock<'a> {
    shared: &'a Shared,
    guard: Option<MutexGuard<'a, Store>>,
}

impl LazyLock<'_> {
    #[inline]
    fn lock(&mut self) -> &mut Store {
        // No method of the store can panic half way, so a poisoned lock still guards a valid one.
        let lock = || self.shared.store.lock().unwrap_or_else(PoisonError::into_inner);
        self.guard.get_or_insert_with(lock)
    }
}

impl<'a> Batch<'a> {
    pub fn new(
        shared: &'a Shared,
        id: ConnectionId,
        version: &'a mut Version,
        output: &'a mut Buffer,
    ) -> Self {
        let store = LazyLock { shared, guard: None };
        Self { store, id, reply: Reply { output, version }, executed: 0 }
    }

    pub fn written(&self) -> usize {
        self.reply.output.len()
    }

    pub fn protocol_error(&mut self, reason: &str) -> Next {
        self.reply.error(&format!("ERR Protocol error: {reason}"));
        Next::Close
    }

    #[inline]
    pub fn execute(&mut self, words: &[Word]) -> Next {
        let Some((name, args)) = words.split_first() else {
            return Next::Continue;
        };
        match self.command(name, args) {
            Ok(next) => {
                self.executed += 1;
                next
            }
            Err(Error(message)) => {
                self.reply.error(&message);
                Next::Continue
            }
        }
    }

    #[inline]
    fn command(&mut self, name: &[u8], args: &[Word]) -> Result<Next, Error> {
        match (lowercase(name, &mut [0; 16]), args) {
            (b"get", [key]) => match self.store.lock().get(key) {
                Some(value) => self.reply.bulk(value),
                None => self.reply.null(),
            },
            (b"set", [key, value]) => {
                self.store.lock().set(key, value)?;
                self.reply.ok();
            }
            (b"set", [_, _, ..]) => {
                return Err("ERR syntax error: SET takes no options here".into());
            }
            (b"del", [_, ..]) => {
                let store = self.store.lock();
                self.reply.integer(args.iter().filter(|key| store.remove(key)).count());
            }
            (b"incr", [key]) => self.increment(key, 1)?,
            (b"incrby", [key, by]) => self.increment(key, integer(by).ok_or(NOT_AN_INTEGER)?)?,
            (b"ping", []) => self.reply.output.extend(b"+PONG\r\n"),
            (b"ping" | b"echo", [message]) => self.reply.bulk(message),
            (b"quit", _) => {
                self.reply.ok();
                return Ok(Next::Close);
            }
            (b"debug", [what, args @ ..]) => return self.debug(what, args),
            (b"client", [what, args @ ..]) => self.client(what, args)?,
            (b"config", [what, args @ ..]) => self.config(what, args)?,
            (b"hello", _) => self.hello(args)?,
            (b"info", _) => self.info(),
            // Any web page can make a browser POST to loopback, with commands in the body.
            (b"post" | b"host:", _) => return Ok(Next::Close),
            (
                known @ (b"get" | b"set" | b"del" | b"incr" | b"incrby" | b"ping" | b"echo"
                | b"debug" | b"client" | b"config"),
                _,
            ) => return Err(wrong_arity(known)),
            _ => return Err(Error(format!("ERR unknown command '{}'", excerpt(name)))),
        }
        Ok(Next::Continue)
    }

    fn increment(&mut self, key: &[u8], by: i64) -> Result<(), Error> {
        let store = self.store.lock();
        let old = store.get(key).map_or(Some(0), integer).ok_or(NOT_AN_INTEGER)?;
        let new = old.checked_add(by).ok_or("ERR increment or decrement would overflow")?;
        store.set(key, itoa::Buffer::new().format(new).as_bytes())?;
        self.reply.integer(new);
        Ok(())
    }

    fn debug(&mut self, what: &[u8], args: &[Word]) -> Result<Next, Error> {
        match (lowercase(what, &mut [0; 16]), args) {
            (b"sleep", [seconds]) => {
                let seconds = number_up_to(60.0, seconds)
                    .ok_or("ERR DEBUG SLEEP takes a number of seconds from 0 to 60")?;
                Ok(Next::Run(Job::new(move || {
                    thread::sleep(Duration::from_secs_f64(seconds));
                    OK.to_vec()
                })))
            }
            (b"spin", [micros]) => {
                let micros = number_up_to(1e6, micros)
                    .ok_or("ERR DEBUG SPIN takes a number of microseconds from 0 to 1000000")?;
                // Other threads may use the store meanwhile.
                self.store.guard = None;
                spin(Duration::from_secs_f64(micros / 1e6));
                self.reply.ok();
                Ok(Next::Continue)
            }
            _ => Err(Error(format!(
                "ERR unknown subcommand or wrong number of arguments for '{}'. Try DEBUG SLEEP \
                 seconds or DEBUG SPIN microseconds.",
                excerpt(what)
            ))),
        }
    }

    fn client(&mut self, what: &[u8], args: &[Word]) -> Result<(), Error> {
        match (lowercase(what, &mut [0; 16]), args) {
            (b"id", []) => self.reply.integer(self.id.0),
            (b"info", []) => self.reply.text(&format!("id={} thread={}\n", self.id, thread_name())),
            (known @ (b"id" | b"info"), _) => {
                return Err(wrong_arity(&[b"client|", known].concat()));
            }
            _ => return Err(unknown_subcommand(what)),
        }
        Ok(())
    }

    /// redis-benchmark asks for these two settings, and warns if it gets no answer.
    fn config(&mut self, what: &[u8], names: &[Word]) -> Result<(), Error> {
        const SETTINGS: [(&[u8], &[u8]); 2] = [(b"appendonly", b"no"), (b"save", b"")];
        if !what.eq_ignore_ascii_case(b"get") {
            return Err(unknown_subcommand(what));
        }
        if names.is_empty() {
            return Err(wrong_arity(b"config|get"));
        }
        let is_known =
            |name: &Word| SETTINGS.iter().any(|(known, _)| name.eq_ignore_ascii_case(known));
        if !names.iter().all(is_known) {
            return Err("ERR CONFIG GET knows only 'save' and 'appendonly' here".into());
        }
        let asked = SETTINGS.iter().filter_map(|(known, value)| {
            Some((names.iter().find(|name| name.eq_ignore_ascii_case(known))?, value))
        });
        self.reply.map(asked.clone().count());
        for (name, value) in asked {
            self.reply.bulk(name);
            self.reply.bulk(value);
        }
        Ok(())
    }

    fn hello(&mut self, args: &[Word]) -> Result<(), Error> {
        if let Some((version, options)) = args.split_first() {
            let version = match integer(version) {
                Some(2) => Version::Resp2,
                Some(3) => Version::Resp3,
                Some(_) => return Err("NOPROTO unsupported protocol version".into()),
                None => return Err("ERR Protocol version is not an integer or out of range".into()),
            };
            if let Some(option) = options.first() {
                return Err(Error(format!(
                    "ERR Syntax error in HELLO option '{}'",
                    excerpt(option)
                )));
            }
            *self.reply.version = version;
        }
        let reply = &mut self.reply;
        reply.map(7);
        for word in ["server", "redis", "version", REDIS_VERSION, "proto"] {
            reply.bulk(word.as_bytes());
        }
        reply.integer(*reply.version as u8);
        reply.bulk(b"id");
        reply.integer(self.id.0);
        for word in ["mode", "standalone", "role", "master", "modules"] {
            reply.bulk(word.as_bytes());
        }
        reply.array(0);
        Ok(())
    }

    fn info(&mut self) {
        let clients = self.store.shared.connected_clients.load(Relaxed);
        let commands = self.store.shared.commands_processed.load(Relaxed) + self.executed;
        self.reply.text(&format!(
            "# Server\r\nredis_version:{REDIS_VERSION}\r\n\r\n\
             # Clients\r\nconnected_clients:{clients}\r\n\r\n\
             # Stats\r\ntotal_commands_processed:{commands}\r\n"
        ));
    }
}

impl Drop for Batch<'_> {
    fn drop(&mut self) {
        self.store.shared.commands_processed.fetch_add(self.executed, Relaxed);
    }
}

/// Keeps a core busy, as a request that computes something would.
fn spin(time: Duration) {
    let start = Instant::now();
    while start.elapsed() < time {
        hint::spin_loop();
    }
}

/// Every name that we know is shorter than `scratch`, so one that is cut short matches none.
#[inline]
fn lowercase<'s>(name: &[u8], scratch: &'s mut [u8; 16]) -> &'s [u8] {
    for (lower, byte) in scratch.iter_mut().zip(name) {
        *lower = byte.to_ascii_lowercase();
    }
    &scratch[..name.len().min(scratch.len())]
}

fn number_up_to(most: f64, text: &[u8]) -> Option<f64> {
    let number = str::from_utf8(text).ok()?.parse().ok()?;
    (0.0..=most).contains(&number).then_some(number)
}

/// Enough of a client's word to quote in an error.
fn excerpt(word: &[u8]) -> std::borrow::Cow<'_, str> {
    String::from_utf8_lossy(&word[..word.len().min(128)])
}

fn wrong_arity(command: &[u8]) -> Error {
    Error(format!("ERR wrong number of arguments for '{}' command", excerpt(command)))
}

fn unknown_subcommand(name: &[u8]) -> Error {
    Error(format!("ERR unknown subcommand '{}'.", excerpt(name)))
}

impl From<&str> for Error {
    fn from(message: &str) -> Self {
        Self(message.to_owned())
    }
}

impl From<OutOfMemory> for Error {
    fn from(_: OutOfMemory) -> Self {
        "OOM command not allowed when used memory > 'maxmemory'.".into()
    }
}
