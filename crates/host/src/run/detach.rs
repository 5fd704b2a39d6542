//! Starts a process that the command can neither wait for nor be held up by.

use std::{
    fs::File,
    io,
    os::unix::process::CommandExt,
    process::{Command, Stdio},
};

/// Starts `command` as an orphan in a session of its own, with `stdin` as its only descriptor of
/// ours. So Ctrl-C does not reach it, and it keeps nobody's pipe or directory in use.
pub(super) fn spawn(mut command: Command, stdin: File) -> io::Result<()> {
    let inherited = std::fs::read_dir("/proc/self/fd")?.flatten();
    let inherited = inherited.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    let inherited: Vec<i32> = inherited.filter(|&fd| fd > libc::STDERR_FILENO).collect();
    let orphan = move || {
        for &fd in &inherited {
            // SAFETY: it only sets a flag, and fails harmlessly on a descriptor that is closed.
            unsafe { libc::fcntl(fd, libc::F_SETFD, libc::FD_CLOEXEC) };
        }
        rustix::process::setsid()?;
        // SAFETY: this process has one thread, and both halves go straight on to exec or exit.
        match unsafe { libc::fork() } {
            -1 => Err(io::Error::last_os_error()),
            0 => Ok(()),
            // SAFETY: it runs no code of this process.
            _ => unsafe { libc::_exit(0) },
        }
    };
    command.current_dir("/").env_remove("LD_PRELOAD");
    command.stdin(stdin).stdout(Stdio::null()).stderr(Stdio::null());
    // SAFETY: the closure makes only system calls, which are safe after a fork.
    let mut parent = unsafe { command.pre_exec(orphan) }.spawn()?;
    // This fails only if SIGCHLD is ignored, and then there is nothing to reap.
    let _ = parent.wait();
    Ok(())
}
