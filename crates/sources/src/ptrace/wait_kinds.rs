//! Tells what a thread waits for from its system call, since a user may not see its kernel frames.

use std::fs;
use std::path::Path;

use nix::libc::*;
use sampler_profile::WaitKind;

use crate::cpu::{SYS_SENDFILE, successor_of};

/// `folder` is the thread's, and `first` the call's first argument. `None` for a call that does not wait as a rule.
pub fn of_call(folder: &Path, number: i64, first: u64) -> Option<WaitKind> {
    const SYS_FUTEX_WAIT: i64 = 455;
    #[allow(non_upper_case_globals, reason = "libc's names")]
    Some(match successor_of(number) {
        SYS_futex | SYS_futex_waitv | SYS_FUTEX_WAIT | SYS_flock | SYS_semop | SYS_semtimedop => WaitKind::Lock,
        SYS_nanosleep | SYS_clock_nanosleep => WaitKind::Sleep,
        // Before Python 3.11, `time.sleep` calls `select` with no descriptor.
        SYS_pselect6 if first == 0 => WaitKind::Sleep,
        SYS_pselect6 | SYS_ppoll | SYS_epoll_pwait | SYS_epoll_pwait2 => WaitKind::Poll,
        SYS_wait4 | SYS_waitid | SYS_clone | SYS_clone3 => WaitKind::Child,
        SYS_accept | SYS_accept4 | SYS_connect | SYS_recvfrom | SYS_recvmsg | SYS_recvmmsg => WaitKind::Network,
        SYS_sendto | SYS_sendmsg | SYS_sendmmsg => WaitKind::Network,
        SYS_fsync | SYS_fdatasync | SYS_sync | SYS_syncfs | SYS_msync => WaitKind::Disk,
        SYS_read | SYS_readv | SYS_pread64 | SYS_write | SYS_writev | SYS_pwrite64 | SYS_SENDFILE => {
            // The link tells without asking a file system, which may hang.
            let link = folder.join(format!("fd/{first}"));
            match fs::read_link(&link).ok()?.as_os_str().as_encoded_bytes() {
                name if name.starts_with(b"socket:") => WaitKind::Network,
                name if name.starts_with(b"pipe:") => WaitKind::Pipe,
                _ => return None,
            }
        }
        _ => return None,
    })
}
