//! Tells what a thread waited for, from the stack on which it left its CPU.

use serde::Serialize;

use crate::labels::WAIT;
use crate::{AggregatedSample, Choice, Function, Language, Profile};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum WaitKind {
    Gil,
    Lock,
    Sleep,
    Network,
    Disk,
    Pipe,
    Poll,
    Child,
    Cpu,
    /// A stack does not tell this from `Cpu`, but the recorder does.
    Quota,
    Other,
    /// These three are of asyncio's tasks.
    Await,
    Task,
    Loop,
}

// The help completes "waiting ...".
crate::choices!(WaitKind {
    Gil => ("gil", "for the GIL"),
    Lock => ("lock", "for a lock or a thread"),
    Sleep => ("sleep", "in a sleep"),
    Network => ("network", "for the network"),
    Disk => ("disk", "for the disk"),
    Pipe => ("pipe", "for a pipe"),
    Poll => ("poll", "in select or poll"),
    Child => ("child", "for a child process"),
    Cpu => ("cpu", "for a CPU"),
    Quota => ("quota", "for its cgroup's CPU quota"),
    Other => ("other", "for something else"),
    Await => ("await", "in an await"),
    Task => ("task", "for other tasks"),
    Loop => ("loop", "for its turn on the event loop"),
});

/// The starts of the names of the kernel's functions that tell each kind.
const KERNEL_FUNCTIONS: [(WaitKind, &[&str]); 8] = [
    (
        WaitKind::Cpu,
        &[
            "irqentry_exit",
            "exit_to_user_mode",
            "syscall_exit_to_user_mode",
            "do_notify_resume",
            "preempt_schedule",
            "__cond_resched",
            "do_sched_yield",
            "__x64_sys_sched_yield",
            "__arm64_sys_sched_yield",
            "__do_sys_sched_yield",
            "ret_from_fork",
        ],
    ),
    (WaitKind::Lock, &["futex_", "__futex_", "do_futex", "locks_lock", "fcntl_setlk", "do_semtimedop"]),
    (WaitKind::Sleep, &["do_nanosleep", "hrtimer_nanosleep"]),
    (WaitKind::Network, &["tcp_", "inet_", "inet6_", "udp_", "unix_", "sk_wait", "sk_stream_", "sock_", "__skb_wait"]),
    (WaitKind::Disk, &["io_schedule", "folio_wait", "blk_", "submit_bio", "jbd2_", "vfs_fsync", "balance_dirty_pages"]),
    (WaitKind::Pipe, &["pipe_", "anon_pipe_", "fifo_"]),
    (WaitKind::Poll, &["do_select", "do_poll", "do_sys_poll", "ep_poll", "do_epoll_wait"]),
    (WaitKind::Child, &["do_wait", "kernel_wait", "kernel_clone"]),
];

impl WaitKind {
    /// `frames` are all of a stack's, leaf first.
    pub fn of<'a>(frames: impl Iterator<Item = &'a Function> + Clone) -> Self {
        let in_kernel = frames.clone().take_while(|function| function.language == Language::Kernel);
        // A stopped or frozen thread also waits on its way back to user mode.
        let mut in_kernel = in_kernel.take_while(|function| function.name != "get_signal");
        match in_kernel.find_map(|function| Self::of_kernel_function(&function.name)) {
            Some(Self::Lock) if waits_for_gil(frames.clone()) => Self::Gil,
            // Before Python 3.11, `time.sleep` calls `select`.
            Some(Self::Poll) if frames.clone().any(|function| function.name == "time_sleep") => Self::Sleep,
            kind => kind.unwrap_or(Self::Other),
        }
    }

    fn of_kernel_function(name: &str) -> Option<Self> {
        let mut kinds = KERNEL_FUNCTIONS.iter();
        kinds.find(|(_, starts)| starts.iter().any(|start| name.starts_with(start))).map(|(kind, _)| *kind)
    }

    /// Completes "waiting ...".
    pub fn phrase(self) -> &'static str {
        self.help()
    }

    /// What a thread or a task that waits so is doing.
    pub fn activity(self) -> String {
        if self == Self::Await { "awaiting".to_owned() } else { format!("waiting {}", self.phrase()) }
    }
}

impl Profile {
    /// By its label. `None` for a sample on a CPU, and in recordings that have no such labels.
    pub fn wait_of(&self, aggregate: &AggregatedSample) -> Option<WaitKind> {
        let label = self.label_values(aggregate, WAIT).next()?;
        WaitKind::ALL.iter().copied().find(|kind| kind.name() == label)
    }
}

/// The GIL is the only condition variable that the interpreter itself waits on, since Python's locks are
/// semaphores. That tells it in a recording that has no labels for waits.
fn waits_for_gil<'a>(frames: impl Iterator<Item = &'a Function>) -> bool {
    let is_condition = |function: &Function| function.name.contains("pthread_cond_");
    let mut callers =
        frames.skip_while(|function| !is_condition(function)).skip_while(|function| is_condition(function));
    callers.next().is_some_and(|caller| caller.mapping.is_python())
}
