//! Why does a pool of loops exit before its first client arrives?
//!
//! A loop returns when it has nothing to wait for, and a new one has nothing yet. The pool starts,
//! its threads end, and whatever is handed to them later is dropped. A work guard stands for the
//! work to come, but only while it lives: `let _ = guard` drops it on the spot. `LoopPool` keeps
//! its guards in a field.

use std::sync::mpsc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use anyhow::Result;
use harness::experiment::Table;
use harness::observe::wait_until;
use stage06_multi_reactor::{Dispatcher, Handle, WorkGuard};

const LOOPS: usize = 4;
const TASKS: usize = 100;

#[derive(Clone, Copy, PartialEq)]
enum Guard {
    Missing,
    Dropped,
    Kept,
}

struct Loop {
    handle: Handle,
    guard: Option<WorkGuard>,
    thread: JoinHandle<Result<()>>,
}

fn start_loop(policy: Guard) -> Result<Loop> {
    let (report, started) = mpsc::channel();
    let thread = thread::spawn(move || {
        let mut dispatcher = Dispatcher::new()?;
        let guard = (policy != Guard::Missing).then(|| dispatcher.work_guard());
        report.send((dispatcher.handle(), guard))?;
        Ok(dispatcher.run()?)
    });
    let (handle, mut guard) = started.recv()?;
    if policy == Guard::Dropped {
        guard = None;
    }
    Ok(Loop { handle, guard, thread })
}

/// How many loops were still running when the work came, and how many tasks they ran.
fn measure(policy: Guard) -> Result<(usize, usize)> {
    let loops = (0..LOOPS).map(|_| start_loop(policy)).collect::<Result<Vec<_>>>()?;
    let running = || loops.iter().filter(|it| !it.thread.is_finished()).count();
    // The first client takes a while to come.
    wait_until(Duration::from_millis(500), || running() == 0);
    let running = running();

    let (done, results) = mpsc::channel();
    for next in loops.iter().cycle().take(TASKS) {
        let done = done.clone();
        next.handle.post(move |_| done.send(()).expect("the receiver outlives the loops"));
    }
    for Loop { guard, thread, .. } in loops {
        // With its guard gone, a loop finishes what was posted and returns.
        drop(guard);
        thread.join().expect("no panic")?;
    }
    Ok((running, results.try_iter().count()))
}

fn main() -> Result<()> {
    let columns = [
        ("no guard", measure(Guard::Missing)?),
        ("guard dropped", measure(Guard::Dropped)?),
        ("guard kept", measure(Guard::Kept)?),
    ];
    Table::new(format!("{LOOPS} loops are started; later, {TASKS} tasks are posted"), columns)
        .count("loops still running", |&(running, _)| running)
        .count("tasks run", |&(_, run)| run)
        .print();
    Ok(())
}

#[test]
fn only_a_guard_that_is_kept_holds_a_loop_open() -> Result<()> {
    assert_eq!(measure(Guard::Missing)?, (0, 0));
    assert_eq!(measure(Guard::Dropped)?, (0, 0));
    assert_eq!(measure(Guard::Kept)?, (LOOPS, TASKS));
    Ok(())
}
