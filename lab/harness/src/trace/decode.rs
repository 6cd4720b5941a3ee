//! Turns a call's number and arguments into an [`Action`].

use std::mem::offset_of;
use std::time::Duration;

use nix::libc::{self, epoll_event, pollfd};
use nix::sys::epoll::EpollFlags;
use nix::unistd::Pid;

use super::tracee::{self, file, memory};
use super::{Action, Change, Multiplexer, Ready};

/// The most files that we look up for one wait. A trace is for small scenes.
const MOST_FILES: u64 = 1024;

/// Decodes what is known when a call begins.
pub fn entry(thread: Pid, number: i64, args: [u64; 6]) -> (&'static str, Action) {
    use Multiplexer::{Epoll, Poll, Select};
    let on = |action: fn(_) -> Action| action(file(thread, args[0]));
    let wait = |with, timeout| wait(thread, with, timeout, args);
    let timespec = |address| time_at(thread, address, 1);
    match number {
        libc::SYS_accept => ("accept", Action::Accept(None)),
        libc::SYS_accept4 => ("accept4", Action::Accept(None)),
        libc::SYS_read => ("read", on(Action::Read)),
        libc::SYS_readv => ("readv", on(Action::Read)),
        libc::SYS_recvfrom => ("recvfrom", on(Action::Read)),
        libc::SYS_recvmsg => ("recvmsg", on(Action::Read)),
        libc::SYS_write => ("write", on(Action::Write)),
        libc::SYS_writev => ("writev", on(Action::Write)),
        libc::SYS_sendto => ("sendto", on(Action::Write)),
        libc::SYS_sendmsg => ("sendmsg", on(Action::Write)),
        libc::SYS_splice => ("splice", splice(thread, args)),
        libc::SYS_shutdown => ("shutdown", on(Action::Shutdown)),
        libc::SYS_close => ("close", on(Action::Close)),
        libc::SYS_pselect6 => ("pselect6", wait(Select, timespec(args[4]))),
        libc::SYS_ppoll => ("ppoll", wait(Poll, timespec(args[2]))),
        libc::SYS_epoll_pwait => ("epoll_pwait", wait(Epoll, millis(args[3]))),
        libc::SYS_epoll_pwait2 => ("epoll_pwait2", wait(Epoll, timespec(args[3]))),
        libc::SYS_epoll_ctl => ("epoll_ctl", control(thread, args)),
        libc::SYS_clock_gettime => ("clock_gettime", Action::ReadClock),
        libc::SYS_nanosleep => ("nanosleep", Action::Sleep),
        libc::SYS_clock_nanosleep => ("clock_nanosleep", Action::Sleep),
        libc::SYS_futex => ("futex", futex(args)),
        libc::SYS_clone => ("clone", Action::Spawn),
        libc::SYS_clone3 => ("clone3", Action::Spawn),
        libc::SYS_exit => ("exit", Action::Exit),
        libc::SYS_exit_group => ("exit_group", Action::Exit),
        // Newer CPUs, aarch64 among them, have only the successors of these.
        #[cfg(target_arch = "x86_64")]
        libc::SYS_select => ("select", wait(Select, time_at(thread, args[4], 1000))),
        #[cfg(target_arch = "x86_64")]
        libc::SYS_poll => ("poll", wait(Poll, millis(args[2]))),
        #[cfg(target_arch = "x86_64")]
        libc::SYS_epoll_wait => ("epoll_wait", wait(Epoll, millis(args[3]))),
        #[cfg(target_arch = "x86_64")]
        libc::SYS_fork => ("fork", Action::Spawn),
        _ => ("", Action::Other),
    }
}

/// Adds what is known only once a call has returned `value`.
pub fn exit(thread: Pid, action: &mut Action, args: [u64; 6], value: u64) {
    match action {
        Action::Accept(socket) => *socket = Some(file(thread, value)),
        Action::Wait { with, ready, .. } if value > 0 => {
            let reported = match with {
                Multiplexer::Select => select_sets(thread, args),
                Multiplexer::Poll => poll_array(thread, args),
                Multiplexer::Epoll => epoll_events(thread, args, value),
            };
            *ready = (reported.into_iter().filter(|(_, events)| !events.is_empty()))
                .map(|(fd, events)| Ready { file: file(thread, fd), events })
                .collect();
        }
        _ => {}
    }
}

fn wait(thread: Pid, with: Multiplexer, timeout: Option<Duration>, args: [u64; 6]) -> Action {
    let fds = match with {
        Multiplexer::Select => select_sets(thread, args),
        Multiplexer::Poll => poll_array(thread, args),
        Multiplexer::Epoll => Vec::new(),
    };
    let watched = fds.into_iter().map(|(fd, _)| file(thread, fd)).collect();
    Action::Wait { with, timeout, watched, ready: Vec::new() }
}

fn control(thread: Pid, [_, operation, fd, event, ..]: [u64; 6]) -> Action {
    let change = match operation as i32 {
        libc::EPOLL_CTL_ADD => Change::Add,
        libc::EPOLL_CTL_MOD => Change::Modify,
        _ => Change::Delete,
    };
    let flags = i32::from_ne_bytes(field(&memory(thread, event, 4), 0));
    Action::Control { change, file: file(thread, fd), flags: EpollFlags::from_bits_retain(flags) }
}

/// One end of a splice is a pipe. The other is the one that matters.
fn splice(thread: Pid, [from, _, to, ..]: [u64; 6]) -> Action {
    match file(thread, from) {
        socket @ super::File::Socket(_) => Action::Read(socket),
        _ => Action::Write(file(thread, to)),
    }
}

fn futex([address, operation, ..]: [u64; 6]) -> Action {
    match operation as i32 & libc::FUTEX_CMD_MASK {
        libc::FUTEX_WAIT | libc::FUTEX_WAIT_BITSET => Action::Park(address),
        libc::FUTEX_WAKE | libc::FUTEX_WAKE_BITSET => Action::Unpark(address),
        _ => Action::Other,
    }
}

fn millis(timeout: u64) -> Option<Duration> {
    u64::try_from(timeout as i32).ok().map(Duration::from_millis)
}

/// Reads a `timespec` or a `timeval`: seconds, then a fraction in units of `nanos`.
fn time_at(thread: Pid, address: u64, nanos: u64) -> Option<Duration> {
    let bytes = (address != 0).then(|| memory(thread, address, 16))?;
    let [seconds, fraction] = [0, 8].map(|offset| u64::from_ne_bytes(field(&bytes, offset)));
    Duration::from_secs(seconds).checked_add(Duration::from_nanos(fraction.checked_mul(nanos)?))
}

/// The fds in select's read set or write set.
fn select_sets(thread: Pid, [count, read, write, ..]: [u64; 6]) -> Vec<(u64, EpollFlags)> {
    let count = u64::from(count as u32).min(MOST_FILES);
    let [read, write] = [read, write].map(|set| memory(thread, set, count.div_ceil(8) as usize));
    let events = |fd: u64| {
        let holds = |set: &[u8]| set[fd as usize / 8] >> (fd % 8) & 1 == 1;
        let mut events = EpollFlags::empty();
        events.set(EpollFlags::EPOLLIN, holds(&read));
        events.set(EpollFlags::EPOLLOUT, holds(&write));
        (!events.is_empty()).then_some((fd, events))
    };
    (0..count).filter_map(events).collect()
}

/// The fds in poll's array, each with its `revents`, whose bits are the same as epoll's.
fn poll_array(thread: Pid, [array, count, ..]: [u64; 6]) -> Vec<(u64, EpollFlags)> {
    let bytes = memory(thread, array, count.min(MOST_FILES) as usize * size_of::<pollfd>());
    let entry = |bytes: &[u8]| {
        let fd = u64::try_from(i32::from_ne_bytes(field(bytes, 0))).ok()?;
        let events = u16::from_ne_bytes(field(bytes, offset_of!(pollfd, revents)));
        Some((fd, EpollFlags::from_bits_retain(events.into())))
    };
    bytes.chunks(size_of::<pollfd>()).filter_map(entry).collect()
}

/// An epoll event carries a token of the server's choosing. The kernel knows whose it is.
fn epoll_events(thread: Pid, [epoll, array, ..]: [u64; 6], count: u64) -> Vec<(u64, EpollFlags)> {
    let fds = tracee::fds_by_token(thread, epoll);
    let bytes = memory(thread, array, count.min(MOST_FILES) as usize * size_of::<epoll_event>());
    let entry = |bytes: &[u8]| {
        let token = u64::from_ne_bytes(field(bytes, offset_of!(epoll_event, u64)));
        let events = EpollFlags::from_bits_retain(i32::from_ne_bytes(field(bytes, 0)));
        Some((*fds.get(&token)?, events))
    };
    bytes.chunks(size_of::<epoll_event>()).filter_map(entry).collect()
}

fn field<const N: usize>(bytes: &[u8], offset: usize) -> [u8; N] {
    std::array::from_fn(|index| bytes[offset + index])
}
