//! What `/proc` says about a traced thread. It may end at any moment, so nothing here fails.

use std::collections::HashMap;
use std::fs;
use std::os::unix::fs::FileExt;

use nix::unistd::{Pid, gettid};
use procfs::process::{FDTarget, Process};

use super::{File, Thread};

/// Every thread of process `pid` and of its descendants.
pub fn threads(pid: Pid) -> Vec<Pid> {
    let tasks = Process::new(pid.as_raw()).and_then(|process| process.tasks());
    let mut found = Vec::new();
    for task in tasks.into_iter().flatten().flatten() {
        found.push(Pid::from_raw(task.tid));
        for child in task.children().unwrap_or_default() {
            found.extend(threads(Pid::from_raw(child as i32)));
        }
    }
    found
}

/// Whether the thread is neither running nor held by the tracer.
pub fn is_asleep(thread: Pid) -> bool {
    let stat = Process::new(thread.as_raw()).and_then(|process| process.stat());
    stat.map_or(true, |stat| matches!(stat.state, 'S' | 'Z'))
}

/// Whether a seize failed only because there was no need for it.
pub fn is_ours_or_gone(thread: Pid) -> bool {
    let status = Process::new(thread.as_raw()).and_then(|process| process.status());
    status.map_or(true, |status| {
        status.tracerpid == gettid().as_raw() || status.state.starts_with(['Z', 'X'])
    })
}

pub fn describe(thread: Pid) -> Option<Thread> {
    let name = fs::read(format!("/proc/{thread}/comm")).ok()?;
    let status = fs::read(format!("/proc/{thread}/status")).ok()?;
    Some(Thread {
        name: String::from_utf8_lossy(&name).trim_end().to_owned(),
        is_main: String::from_utf8_lossy(&status).contains(&format!("\nTgid:\t{thread}\n")),
    })
}

/// The number of the call in which the thread is asleep.
pub fn current_call(thread: Pid) -> Option<i64> {
    let line = fs::read_to_string(format!("/proc/{thread}/syscall")).ok()?;
    line.split(' ').next()?.parse().ok()
}

/// What `fd` names just now.
pub fn file(thread: Pid, fd: u64) -> File {
    let link = fs::read_link(format!("/proc/{thread}/fd/{}", fd as i32)).unwrap_or_default();
    match link.to_string_lossy().parse() {
        Ok(FDTarget::Socket(inode)) => File::Socket(inode),
        Ok(FDTarget::AnonInode(kind)) if kind == "[eventfd]" => File::Eventfd,
        Ok(FDTarget::AnonInode(kind)) if kind == "[timerfd]" => File::Timerfd,
        _ => File::Other,
    }
}

/// `length` bytes of the thread's memory, or zeros where it has none, as at a null pointer.
pub fn memory(thread: Pid, address: u64, length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    if let Ok(memory) = fs::File::open(format!("/proc/{thread}/mem")) {
        let _ = memory.read_at(&mut bytes, address);
    }
    bytes
}

/// The fds in an epoll set, by the token that each was registered with.
pub fn fds_by_token(thread: Pid, epoll: u64) -> HashMap<u64, u64> {
    let info = fs::read_to_string(format!("/proc/{thread}/fdinfo/{}", epoll as i32));
    let entry = |line: &str| match line.split_whitespace().collect::<Vec<_>>()[..] {
        ["tfd:", fd, _, _, "data:", token, ..] => {
            Some((u64::from_str_radix(token, 16).ok()?, fd.parse().ok()?))
        }
        _ => None,
    };
    info.unwrap_or_default().lines().filter_map(entry).collect()
}
