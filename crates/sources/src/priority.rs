//! Lets the reader keep up among thousands of runnable threads. It sleeps nearly all of the time.
//!
//! It runs at the lowest nice value, and in real time while a delay would cost samples: at the
//! start, when the kernel has no tables yet, and while the CPUs are crowded.

use nix::libc;
use rustix::process::{getpriority_process, setpriority_process};

/// The numbers of runnable threads, and of all threads, for each CPU from which the machine counts as crowded.
const CROWD: f64 = 8.0;
const HERD: f64 = 256.0;

pub struct RaisedPriority(());

impl RaisedPriority {
    /// `None` if it is not permitted, or the user chose a priority.
    pub fn new() -> Option<Self> {
        (getpriority_process(None) == Ok(0) && setpriority_process(None, -20).is_ok()).then(|| {
            set_real_time(true);
            Self(())
        })
    }

    /// When waits are timed, many blocked threads count too. They may all wake at any moment, and
    /// fill the ring before the reader has had its turn.
    pub fn follow_load(&self, times_waits: bool) {
        let load = Load::for_each_cpu();
        set_real_time(load.runnable > CROWD || (times_waits && load.threads > HERD));
    }

    /// Symbolizing takes CPU time, which should not displace the targets. But in a crowd, a
    /// fair share would make it take minutes.
    pub fn lower(self) {
        set_real_time(false);
        if Load::for_each_cpu().runnable <= CROWD {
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

struct Load {
    runnable: f64,
    threads: f64,
}

impl Load {
    fn for_each_cpu() -> Self {
        let cpus = nix::unistd::sysconf(nix::unistd::SysconfVar::_NPROCESSORS_ONLN).ok().flatten().unwrap_or(1);
        let text = std::fs::read_to_string("/proc/loadavg").unwrap_or_default();
        let field = |index| text.split([' ', '/']).nth(index).and_then(|field| field.parse().ok()).unwrap_or(0.0);
        Self { runnable: field(3) / cpus as f64, threads: field(4) / cpus as f64 }
    }
}
