use std::io::{Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Command};

use nix::sys::signal::kill;

use super::*;

const PATIENCE: Duration = Duration::from_secs(10);

/// A shell script with a socket for its input and output.
struct Script {
    child: Child,
    socket: UnixStream,
}

impl Script {
    fn start(script: &str) -> Self {
        let (socket, theirs) = UnixStream::pair().unwrap();
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        let theirs = OwnedFd::from(theirs);
        let mut command = Command::new("sh");
        command.args(["-c", script]).stdin(theirs.try_clone().unwrap()).stdout(theirs);
        Self { child: command.spawn().unwrap(), socket }
    }

    fn pid(&self) -> Pid {
        Pid::from_raw(self.child.id() as i32)
    }

    fn echo(&mut self) {
        self.socket.write_all(b"hi\n").unwrap();
        self.socket.read_exact(&mut [0; 3]).unwrap();
    }
}

impl Drop for Script {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

const ECHO: &str = "while read -r line; do echo $line; done";

fn writers(trace: &Trace) -> Vec<Pid> {
    let echoed = |call: &&Call| matches!(call.action, Action::Write(File::Socket(_)));
    trace.calls.iter().filter(echoed).map(|call| call.thread).collect()
}

#[test]
fn two_tracers_each_see_only_their_own_server() {
    let [mut first, mut second] = [ECHO, ECHO].map(Script::start);
    let tracers = [&first, &second].map(|script| Tracer::recording(script.pid()).unwrap());
    first.echo();
    second.echo();
    first.echo();
    let [first_trace, second_trace] = tracers.map(Tracer::finish);
    assert_eq!(writers(&first_trace), [first.pid(); 2]);
    assert_eq!(writers(&second_trace), [second.pid()]);
}

#[test]
fn children_are_traced_whether_older_or_younger_than_the_trace() {
    let once = "(read -r line; echo $line)";
    let mut script = Script::start(&format!("({once}; {once}; {once}); exit"));
    script.echo();
    let tracer = Tracer::recording(script.pid()).unwrap();
    script.echo();
    script.echo();
    let writers = writers(&tracer.finish());
    assert_eq!(writers.len(), 2);
    assert!(writers[0] != writers[1] && !writers.contains(&script.pid()));
}

#[test]
fn counting_gives_the_same_figure_for_the_same_work_each_time_it_attaches() {
    let mut script = Script::start(ECHO);
    script.echo();
    let counts = [(); 3].map(|()| {
        let tracer = Tracer::counting(script.pid()).unwrap();
        assert!(tracer.settle());
        let before = tracer.count();
        (0..10).for_each(|_| script.echo());
        assert!(tracer.settle());
        tracer.count() - before
    });
    assert!(counts[0] >= 20 && counts == [counts[0]; 3], "{counts:?}");
}

#[test]
fn a_server_that_cannot_be_traced_is_denied_and_unharmed() {
    let mut script = Script::start(ECHO);
    let _first = Tracer::counting(script.pid()).unwrap();
    assert_eq!(Tracer::counting(script.pid()).err(), Some(Denied(Errno::EPERM)));
    script.echo();
}

#[test]
fn signals_reach_the_server_and_its_exit_status_reaches_its_owner() {
    let mut script = Script::start(ECHO);
    let tracer = Tracer::recording(script.pid()).unwrap();
    kill(script.pid(), Signal::SIGSTOP).unwrap();
    kill(script.pid(), Signal::SIGCONT).unwrap();
    script.echo();
    kill(script.pid(), Signal::SIGTERM).unwrap();
    assert_eq!(script.socket.read(&mut [0]).unwrap(), 0);
    tracer.finish();
    assert_eq!(script.child.wait().unwrap().signal(), Some(Signal::SIGTERM as i32));
}

#[test]
fn a_server_that_spins_does_not_settle() {
    for spin in ["while :; do :; done", "while :; do : </dev/null; done"] {
        let script = Script::start(spin);
        assert!(!Tracer::counting(script.pid()).unwrap().settle(), "{spin}");
    }
}
