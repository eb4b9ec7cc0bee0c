//! The resource limits that a recording raises for itself, and that its command must not inherit, and the size of a page.

use nix::sys::resource::{RLIM_INFINITY, Resource, getrlimit, setrlimit};
use nix::unistd::{SysconfVar, sysconf};

/// Each mapped file, and with `--per-task` each thread, takes a descriptor. Before Linux 5.11, eBPF's maps are
/// locked memory.
const RAISED: [Resource; 2] = [Resource::RLIMIT_NOFILE, Resource::RLIMIT_MEMLOCK];

/// The soft and the hard limits as they were.
#[derive(Clone, Copy)]
pub struct Limits([(u64, u64); 2]);

/// Raises them as far as this process may.
pub fn raise() -> anyhow::Result<Limits> {
    let old = [getrlimit(RAISED[0])?, getrlimit(RAISED[1])?];
    for (resource, (_, hard)) in RAISED.into_iter().zip(old) {
        let _ = setrlimit(resource, RLIM_INFINITY, RLIM_INFINITY).or_else(|_| setrlimit(resource, hard, hard));
    }
    Ok(Limits(old))
}

pub fn is_locked_memory_limited() -> bool {
    getrlimit(Resource::RLIMIT_MEMLOCK).is_ok_and(|(soft, _)| soft != RLIM_INFINITY)
}

impl Limits {
    /// It only makes system calls, so it may run between fork and exec.
    pub fn restore(self) -> nix::Result<()> {
        RAISED.into_iter().zip(self.0).try_for_each(|(resource, (soft, hard))| setrlimit(resource, soft, hard))
    }
}

/// 4 KiB on x86-64, and up to 64 KiB on arm64.
pub fn page_bytes() -> usize {
    sysconf(SysconfVar::PAGE_SIZE).ok().flatten().expect("Linux has pages") as usize
}
