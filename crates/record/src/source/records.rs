//! What a source delivers.

use sampler_profile::WaitKind;
use sampler_profile::labels::Allocator;
use sampler_system::ids::{Pid, Tid};
use sampler_system::procfs::Region;
use sampler_walker::NativeFrame;
use sampler_walker::cpu::Registers;
use sampler_walker::python::{Activity, PythonEntry};

use super::StackCopy;
use crate::health::Truncation;

/// Each list of frames starts at the leaf.
#[derive(Clone, Copy)]
pub struct Sample<'a> {
    pub cause: Cause,
    pub pid: Pid,
    pub tid: Tid,
    pub time_ns: u64,
    /// As the kernel keeps it, padded with zeros.
    pub thread_name: [u8; 16],
    pub kernel: &'a [u64],
    /// The frames that the source walked itself.
    pub native: &'a [NativeFrame],
    pub native_end: NativeEnd<'a>,
    /// The time that the [`Mirror`](super::Mirror) was given with the mappings that the source walked by, or 0.
    pub mappings_as_of_ns: u64,
    pub python: &'a [PythonEntry],
    pub python_end: PythonEnd,
    pub python_activity: Activity,
    /// For a wait that has no kernel frames to tell it.
    pub wait_kind: Option<WaitKind>,
    /// The sink works this out.
    pub allocator: Option<Allocator>,
}

#[derive(Clone, Copy)]
pub enum Cause {
    /// `index` is into [`Events::sampled`](crate::Events::sampled). `ip` is the instruction that a precise event
    /// blames.
    Event {
        index: u8,
        weight: u64,
        ip: u64,
    },
    /// Its weight comes with the end of the wait.
    Wait {
        start_ns: u64,
    },
    Allocation(Allocation),
}

#[derive(Clone, Copy)]
pub struct Allocation {
    pub allocated: Allocated,
    /// The bytes that it stands for. A mapping stands for itself.
    pub weight: u64,
    /// What the same call gave back, as `realloc` does.
    pub replaces: Release,
    /// Whether the first frame is the allocator's caller, just after the call.
    pub has_returned: bool,
}

#[derive(Clone, Copy)]
pub enum Allocated {
    /// It has no id if the source had no room to follow it.
    Block {
        id: Option<u64>,
        key: BlockKey,
    },
    Mapping {
        start: u64,
    },
    ResizedMapping {
        start: u64,
    },
}

/// What a source finds a block by.
pub type BlockKey = [u64; 2];

/// The id of a block or else 0, and a range of addresses that may be empty.
#[derive(Clone, Copy)]
pub struct Release {
    pub block: u64,
    pub start: u64,
    pub length: u64,
}

/// What a sample counts for.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum SampleKind {
    Event(u8),
    Wait,
    /// No sample of its own, but the time that other threads waited while one held the GIL.
    GilBlame,
    /// No sample of its own, but time in which one callback kept an event loop for too long.
    LoopStall,
    /// An asyncio task, which the sink reads itself.
    Task,
    Allocated,
    /// No samples of their own, but the allocations that are still held, and those that were at the peak.
    Retained,
    Peak,
}

impl SampleKind {
    /// Whether it only weighs other samples in another way.
    pub(crate) fn is_derived(self) -> bool {
        matches!(self, Self::GilBlame | Self::LoopStall | Self::Retained | Self::Peak)
    }
}

#[derive(Clone, Copy)]
pub enum NativeEnd<'a> {
    Root,
    Truncated(Truncation),
    /// The rest is to be unwound in user space. `is_cut` if the source had no room for all of the stack.
    Unwind {
        registers: &'a Registers,
        stack: &'a StackCopy,
        is_cut: bool,
    },
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum PythonEnd {
    /// The thread runs no Python, or its frames were not looked for.
    Absent,
    Root,
    TooDeep,
    Unreadable,
}

impl<'a> Sample<'a> {
    /// A sample with no user frames.
    pub fn in_kernel(cause: Cause, pid: Pid, tid: Tid, time_ns: u64, thread_name: [u8; 16], kernel: &'a [u64]) -> Self {
        let (native_end, python_end) = (NativeEnd::Root, PythonEnd::Absent);
        Self {
            cause,
            pid,
            tid,
            time_ns,
            thread_name,
            kernel,
            native: &[],
            native_end,
            mappings_as_of_ns: 0,
            python: &[],
            python_end,
            python_activity: Activity::default(),
            wait_kind: None,
            allocator: None,
        }
    }

    /// A sample of a wait, as of its start.
    pub fn of_wait(wait: &Wait, kernel: &'a [u64]) -> Self {
        Self::in_kernel(
            Cause::Wait { start_ns: wait.start_ns },
            wait.pid,
            wait.tid,
            wait.start_ns,
            wait.thread_name,
            kernel,
        )
    }

    pub fn kind(&self) -> SampleKind {
        match self.cause {
            Cause::Event { index, .. } => SampleKind::Event(index),
            Cause::Wait { .. } => SampleKind::Wait,
            Cause::Allocation(_) => SampleKind::Allocated,
        }
    }
}

/// A stretch in which a thread was off the CPU.
#[derive(Clone, Copy)]
pub struct Wait {
    pub pid: Pid,
    pub tid: Tid,
    pub thread_name: [u8; 16],
    pub start_ns: u64,
    pub end_ns: u64,
    /// How many waits it stands for, where the source reports only some.
    pub stride: u64,
    /// For how long it could have run but for its cgroup's quota.
    pub throttled_ns: u64,
}

pub struct ProcessEvent {
    pub time_ns: u64,
    pub pid: Pid,
    pub change: Change,
}

pub enum Change {
    Mapped {
        by: Tid,
        region: Region,
    },
    Unmapped {
        start: u64,
        end: u64,
    },
    Renamed {
        name: Vec<u8>,
        by_exec: bool,
    },
    Forked {
        parent: Pid,
    },
    MainThreadExited,
    /// Its CPU time is as of its last tick or switch. `earlier_threads_ns` is that of the threads that are already
    /// gone.
    ThreadExited {
        cpu_time_ns: u64,
        earlier_threads_ns: u64,
    },
    ThreadFreed(ThreadEnd),
    /// It is no longer a target, and nor is what it starts from now on. The CPU time is that of one thread,
    /// and of those that are gone.
    Dropped {
        cpu_time_ns: u64,
    },
    /// Some records were lost, so any process may have changed.
    Unknown,
}

/// A thread has left its CPU for good, so its CPU time is final.
#[derive(Clone, Copy, Default)]
pub struct ThreadEnd {
    pub cpu_time_ns: u64,
    /// The part of that which [`Change::ThreadExited`] lacked.
    pub since_exit_ns: u64,
    /// What the process's clock holds for all its threads that are gone, this one among them.
    pub dead_threads_ns: u64,
    pub is_main_thread: bool,
}
