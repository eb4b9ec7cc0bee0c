//! Lets the reader keep up among thousands of runnable threads. It sleeps nearly all of the time.
//!
//! It runs at the lowest nice value, and in real time while a delay would cost samples: at the
//! start, when the kernel has no tables yet, and while the CPUs are crowded.

use nix::libc;
use rustix::process::{getpriority_process, setpriority_process};

pub struct RaisedPriority(());

impl RaisedPriority {
    /// `None` if it is not permitted, or the user chose a priority.
    pub fn new() -> Option<Self> {
        (getpriority_process(None) == Ok(0) && setpriority_process(None, -20).is_ok()).then(|| {
            set_real_time(true);
            Self(())
        })
    }

    pub fn follow_load(&self) {
        set_real_time(is_crowded());
    }

    /// Looking up names is real work, which should not displace the targets. But in a crowd, a
    /// fair share would make it take minutes.
    pub fn lower(self) {
        set_real_time(false);
        if !is_crowded() {
            let _ = setpriority_process(None, 0);
        }
    }
}

/// For the calling thread. Where real time is refused, the nice value still helps.
#[allow(unsafe_code, reason = "no crate in use wraps this system call")]
fn set_real_time(wanted: bool) {
    let policy = if wanted { libc::SCHED_FIFO } else { libc::SCHED_OTHER };
    // SAFETY: the parameter outlives the call.
    unsafe { libc::sched_setscheduler(0, policy, &libc::sched_param { sched_priority: wanted.into() }) };
}

fn is_crowded() -> bool {
    const CROWD_FOR_EACH_CPU: i64 = 8;
    let cpus = nix::unistd::sysconf(nix::unistd::SysconfVar::_NPROCESSORS_ONLN).ok().flatten().unwrap_or(1);
    let load = std::fs::read_to_string("/proc/loadavg").unwrap_or_default();
    load.split([' ', '/'])
        .nth(3)
        .and_then(|runnable| runnable.parse().ok())
        .is_some_and(|runnable: i64| runnable > CROWD_FOR_EACH_CPU * cpus)
}
