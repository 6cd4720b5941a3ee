//! The server that is being judged.

use std::sync::OnceLock;
use std::time::Duration;

use super::{Needs, Outcome, Stop};
use crate::client::{Protocol, Reply};
use crate::server::Launch;

/// No check takes a working server nearly this long, even on a busy machine.
const LIFETIME: Duration = Duration::from_secs(120);

/// A server, and the stage that it claims to be.
#[derive(Debug)]
pub struct Subject {
    pub(super) launch: Launch,
    pub(super) stage: u8,
    /// Found out once, so that a server that never listens or answers is waited for only once.
    abilities: OnceLock<Outcome<Abilities>>,
}

#[derive(Debug, Clone, Copy)]
struct Abilities {
    echo: bool,
    redis: bool,
    jobs: bool,
}

impl Subject {
    /// Judges the servers that `launch` starts as stage number `stage`.
    pub fn new(launch: Launch, stage: u8) -> Self {
        Self { launch: launch.lifetime(LIFETIME), stage, abilities: OnceLock::new() }
    }

    /// The protocol for a check with these needs, or why it cannot run.
    pub(super) fn protocol_for(&self, needs: Needs) -> Outcome<Protocol> {
        let can = self.abilities.get_or_init(|| self.probe()).clone()?;
        let lacks = match needs {
            Needs::Stage if self.launch.is_foreign() => "a stage's own command line and limits",
            Needs::Any | Needs::Echo | Needs::Stage if can.echo => return Ok(Protocol::Echo),
            Needs::PreferRedis if !can.redis => return Ok(Protocol::Echo),
            Needs::Any | Needs::PreferRedis | Needs::Redis if can.redis => {
                return Ok(Protocol::Redis);
            }
            Needs::Jobs if can.jobs => return Ok(Protocol::Redis),
            Needs::Jobs if can.redis => "DEBUG SLEEP",
            Needs::PreferRedis | Needs::Redis | Needs::Jobs => "the redis protocol",
            Needs::Any | Needs::Echo | Needs::Stage => "the echo protocol",
        };
        Err(Stop::Skip(format!("needs {lacks}")))
    }

    fn probe(&self) -> Outcome<Abilities> {
        if !self.launch.is_foreign() {
            // A half-built stage may pass the early checks before it can answer anything.
            self.launch.start()?;
            return Ok(Abilities { echo: true, redis: true, jobs: true });
        }
        let first = self.launch.find_protocol()?;
        let redis = first == Protocol::Redis || self.launch.chooses_protocol();
        Ok(Abilities { echo: first == Protocol::Echo, redis, jobs: redis && !self.refuses_jobs() })
    }

    /// Only a plain refusal excuses a server. Any other trouble is for the checks to show.
    fn refuses_jobs(&self) -> bool {
        let Ok(server) = self.launch.clone().protocol(Protocol::Redis).start() else {
            return false;
        };
        let reply = server.connect().and_then(|mut c| c.call("DEBUG SLEEP 0"));
        matches!(reply, Ok(Reply::Error(_)))
    }
}
