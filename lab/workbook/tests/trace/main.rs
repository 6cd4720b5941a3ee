//! What the lab sees inside a server: the model checks, and `workbook trace`.

mod command;
mod models;
mod page;

use nix::libc::{self, BPF_ABS, BPF_JEQ, BPF_JMP, BPF_K, BPF_LD, BPF_RET, BPF_W};

const WORKBOOK: &str = env!("CARGO_BIN_EXE_workbook");

/// A stage as a foreign server, so that no verdict can rest on its name or its flags.
fn disguised(stage_and_flags: &str) -> String {
    format!(
        "'{WORKBOOK}' serve {stage_and_flags} --listen 127.0.0.1:{{port}} --protocol {{protocol}}"
    )
}

/// Runs `test` on a thread that, with all it starts, is refused ptrace, as in a strict container.
fn without_ptrace(test: impl FnOnce() + Send) {
    let step = |code: u32, jf, k| libc::sock_filter { code: code as u16, jt: 0, jf, k };
    let forbid = move || {
        let mut filter = [
            step(BPF_LD | BPF_W | BPF_ABS, 0, 0),
            step(BPF_JMP | BPF_JEQ | BPF_K, 1, libc::SYS_ptrace as u32),
            step(BPF_RET | BPF_K, 0, libc::SECCOMP_RET_ERRNO | libc::EPERM as u32),
            step(BPF_RET | BPF_K, 0, libc::SECCOMP_RET_ALLOW),
        ];
        let program = libc::sock_fprog { len: filter.len() as u16, filter: filter.as_mut_ptr() };
        nix::sys::prctl::set_no_new_privs().unwrap();
        let mode = libc::c_ulong::from(libc::SECCOMP_MODE_FILTER);
        // SAFETY: the kernel only copies `program`, which is valid, and so is its filter.
        assert_eq!(unsafe { libc::prctl(libc::PR_SET_SECCOMP, mode, &program) }, 0);
    };
    std::thread::scope(|scope| {
        scope.spawn(|| {
            forbid();
            test();
        });
    });
}
