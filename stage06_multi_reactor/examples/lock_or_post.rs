//! A connection needs no lock. What about the table of all connections?
//!
//! A table per loop needs none either, but then no loop can see everyone. So either lock one table,
//! or give it to one loop and post every change there. The lock is simpler and cheaper, until
//! someone holds it for long: then every loop that wants it stalls, with all its clients. Posting
//! never waits, but each change is an allocation, perhaps a wake-up, and takes effect later.

use std::cell::RefCell;
use std::iter;
use std::num::NonZeroUsize;
use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

use anyhow::Result;
use harness::experiment::{Table, cpu_time};
use stage06_multi_reactor::{Handle, LoopPool};

const LOOPS: NonZeroUsize = NonZeroUsize::new(4).unwrap();
const CONNECTIONS: usize = 40_000;

thread_local! {
    static THIS_LOOPS_TABLE: RefCell<Vec<usize>> = const { RefCell::new(Vec::new()) };
}

#[derive(Clone)]
enum Registry {
    PerLoop,
    Locked(Arc<Mutex<Vec<usize>>>),
    OwnedBy(Handle),
}

impl Registry {
    fn with_table(&self, work: impl FnOnce(&mut Vec<usize>) + Send + 'static) {
        match self {
            Self::PerLoop => THIS_LOOPS_TABLE.with_borrow_mut(work),
            Self::Locked(table) => work(&mut table.lock().expect("no panic")),
            Self::OwnedBy(owner) => _ = owner.post(|_| THIS_LOOPS_TABLE.with_borrow_mut(work)),
        }
    }
}

/// Has each of `loops` run `work`, and returns a channel on which their results arrive.
fn on_each<T: Send + 'static>(
    loops: &[Handle],
    registry: &Registry,
    work: impl FnOnce(Registry) -> T + Clone + Send + 'static,
) -> mpsc::Receiver<T> {
    let (sender, results) = mpsc::channel();
    for handle in loops {
        let (sender, registry, work) = (sender.clone(), registry.clone(), work.clone());
        handle.post(move |_| _ = sender.send(work(registry)));
    }
    results
}

struct Outcome {
    seen: usize,
    cpu_per_entry: Duration,
    stalled: usize,
}

fn measure(design: fn(&Handle) -> Registry) -> Result<Outcome> {
    let pool = LoopPool::start(LOOPS)?;
    let loops = pool.handles();
    let registry = design(&loops[0]);

    // Every loop enters its share of the connections.
    let enter_all = |registry: Registry| {
        (0..CONNECTIONS / LOOPS).for_each(|id| registry.with_table(move |table| table.push(id)));
    };
    on_each(loops, &registry, enter_all).iter().for_each(drop);
    let cpu = on_each(loops, &registry, |_| cpu_time()).iter().sum::<Result<Duration, _>>()?;

    // Loop 0 counts the table, and keeps hold of it, as a slow broadcast would.
    let (count, counted) = mpsc::channel();
    let (_finish_on_return, finish) = mpsc::channel::<()>();
    let shared = registry.clone();
    loops[0].post(move |_| {
        shared.with_table(move |table| {
            let _ = count.send(table.len());
            let _ = finish.recv();
        });
    });
    let seen = counted.recv()?;

    // Meanwhile, each of the other loops gets one more connection.
    let entered = on_each(&loops[1..], &registry, |it| it.with_table(|table| table.push(0)));
    let in_time = iter::from_fn(|| entered.recv_timeout(Duration::from_millis(500)).ok());
    let stalled = loops.len() - 1 - in_time.count();
    Ok(Outcome { seen, cpu_per_entry: cpu / CONNECTIONS as u32, stalled })
}

fn main() -> Result<()> {
    let columns = [
        ("a table per loop", measure(|_| Registry::PerLoop)?),
        ("lock", measure(|_| Registry::Locked(Arc::default()))?),
        ("post", measure(|owner| Registry::OwnedBy(owner.clone()))?),
    ];
    Table::new(format!("{LOOPS} loops enter {CONNECTIONS} connections in a table"), columns)
        .count("entries that loop 0 can see", |it| it.seen)
        .time("CPU time per entry", |it| it.cpu_per_entry)
        .count("other loops stalled by a slow reader", |it| it.stalled)
        .print();
    Ok(())
}

#[test]
fn both_see_everyone_and_only_the_lock_stalls_other_loops() -> Result<()> {
    let counts = |design| measure(design).map(|it| (it.seen, it.stalled));
    assert_eq!(counts(|_| Registry::PerLoop)?, (CONNECTIONS / LOOPS, 0));
    assert_eq!(counts(|_| Registry::Locked(Arc::default()))?, (CONNECTIONS, LOOPS.get() - 1));
    assert_eq!(counts(|owner| Registry::OwnedBy(owner.clone()))?, (CONNECTIONS, 0));
    Ok(())
}
