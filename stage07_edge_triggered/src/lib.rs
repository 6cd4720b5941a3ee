//! Stage 7: edge-triggered loops that each accept, tuned.
//!
//! There is no hand-off: every loop watches the listener. There are no interest changes: a
//! connection is registered once, for edges. And there are no buffers per connection: each borrows
//! its loop's. What is left of a request is one read and one write, and those are the kernel's.

mod acceptor;
mod buffers;
mod client;
mod clock;
mod connection;
mod demultiplexer;
mod dispatcher;
mod jobs;
mod listener;
mod loop_pool;
mod mailbox;
mod pool;
mod shutdown;
mod tcp_info;
mod timers;
mod token;

use std::ffi::OsString;
use std::net::TcpListener;
use std::num::NonZeroUsize;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Context;
use common::flags::{self, Timeouts};
use common::{Model, Notice, Protocol};
use nix::poll::PollTimeout;

use crate::acceptor::Acceptor;
use crate::client::Settings;
use crate::dispatcher::Dispatcher;
use crate::listener::Listener;
use crate::loop_pool::LoopPool;
use crate::pool::Pool;
use crate::shutdown::Signals;

/// Stage 7: edge-triggered loops that each accept, tuned
#[derive(clap::Args)]
pub struct Server {
    /// How many loops serve connections. The default is one per core
    #[arg(long, value_name = "N", default_value_t = flags::cores(), hide_default_value = true)]
    #[arg(value_parser = flags::thread_count)]
    pub threads: NonZeroUsize,

    /// How many threads run blocking jobs
    #[arg(long, value_name = "N", default_value = "4", value_parser = flags::thread_count)]
    pub workers: NonZeroUsize,

    /// How long to wait, for what
    #[command(flatten)]
    pub timeouts: Timeouts,

    /// How long to go on answering and flushing after SIGINT or SIGTERM
    #[arg(long, value_name = "TIME", default_value = "5s", value_parser = flags::duration)]
    pub grace: Duration,
}

impl Model for Server {
    const NAME: &str = env!("CARGO_PKG_NAME");

    fn serve<P: Protocol>(self, listener: TcpListener, protocol: P) -> anyhow::Result<()> {
        let signals = Signals::block()?;
        let address = listener.local_addr()?;
        let acceptor = Acceptor::new(Listener::new(listener, P::notice(Notice::TooManyClients))?);
        let jobs = Pool::start("job", self.workers).context("cannot start the workers")?;
        let settings = Settings { timeouts: self.timeouts, jobs };
        let mut loops = LoopPool::default();
        // `repeat_n` moves the original into the last loop, so that only loops keep the listener open.
        for acceptor in std::iter::repeat_n(acceptor, self.threads.get()) {
            Dispatcher::new(acceptor, protocol.clone(), settings.clone())
                .and_then(|dispatcher| loops.add_loop(dispatcher))
                .context("cannot start the loops")?;
        }
        common::announce(address)?;
        while !signals.wait(PollTimeout::NONE)? {}
        Ok(shutdown::finish(loops, &signals, self.grace)?)
    }
}

/// Runs this stage as a program. `args` starts with the program's name.
pub fn main(args: Vec<OsString>) -> ExitCode {
    common::main::<Server>(args)
}
