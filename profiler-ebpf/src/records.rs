//! What the kernel sends through the ring buffer. Each record starts with its kind, as a `u32`.

use bytemuck::{Pod, Zeroable};
use sampler_walker::MAX_KERNEL_FRAMES;
use sampler_walker::cpu::UserContext;
use sampler_walker::memory::PAGE_WORDS;
use sampler_walker::python::Activity;

use crate::waits::Wait;

pub mod kind {
    pub const SAMPLE: u32 = 1;
    pub const STACK_PAGE: u32 = 2;
    pub const CODE: u32 = 3;
    pub const UNMAPPED: u32 = 4;
    pub const THREAD_EXIT: u32 = 5;
    pub const WAIT: u32 = 6;
    pub const BLOCKED: u32 = 7;
    pub const DROPPED: u32 = 8;
    pub const FREED: u32 = 9;
    pub const RELEASED: u32 = 10;
}

/// How a walk ended.
pub mod end {
    pub const ROOT: u8 = 0;
    /// There is nothing to walk: no Python, or no user stack, as inside `execve` and `exit`.
    pub const ABSENT: u8 = 1;
    pub const TOO_DEEP: u8 = 2;
    /// The recorder is to walk the stack, from the registers and the pages sent before the sample.
    pub const DEFERRED: u8 = 3;
    /// As `DEFERRED`, but the ring buffer had no room for the whole stack.
    pub const DEFERRED_IN_PART: u8 = 4;
    pub const UNREADABLE: u8 = 5;
    pub const NOT_64_BIT: u8 = 6;
    /// There was no moment at which the user stack could be read as it was at the counter's overflow.
    pub const MISSED: u8 = 7;
}

/// The most perf events in one run. Each has a program of its own.
pub const MAX_EVENTS: usize = 8;
/// Several overflows can fall in one context switch. A parked one's key is its task's address plus a number below this.
pub const PARKED_FOR_EACH_THREAD: u64 = 4;
/// What [`Sample::event`] holds for a wait. In [`Counters`], waits likewise come after the events.
pub const WAIT_EVENT: u8 = MAX_EVENTS as u8;
/// The same for an [`Allocation`](crate::allocations::Allocation), which [`ProbeCounters`] counts.
pub const ALLOCATION_EVENT: u8 = WAIT_EVENT + 1;

/// The most of one stack that is copied for the recorder: 1 MiB.
pub const MAX_STACK_PAGES: u64 = 256;

/// Followed by `NativeFrame`s; when deferred, by the registers to go on from; by `PythonEntry`s;
/// and by the kernel frames, a word each. Each list starts at the leaf.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Sample {
    pub kind: u32,
    /// The index of the scratch space that was used. Its records arrive in order.
    pub lane: u16,
    pub cpu: u16,
    pub pid: u32,
    pub tid: u32,
    pub time_ns: u64,
    /// For a wait, its start.
    pub period: u64,
    /// The instruction that the event blames, which a precise event knows better than the registers.
    /// If that was in the kernel and the interrupt came after the return, it is the only kernel frame,
    /// and this is RCX, where a system call leaves its return address.
    pub event_ip: u64,
    /// The `as_of_ns` of the mappings that the walk used, or 0 if there were no current ones.
    pub as_of_ns: u64,
    pub thread_name: [u8; 16],
    pub python_activity: Activity,
    pub event: u8,
    pub kernel_words: u8,
    pub native_words: u16,
    pub python_words: u16,
    pub native_end: u8,
    pub python_end: u8,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct StackPage {
    pub kind: u32,
    pub lane: u32,
    /// The time of the sample that this belongs to.
    pub time_ns: u64,
    pub address: u64,
    pub words: [u64; PAGE_WORDS],
}

/// The kernel found this range free, so whatever was mapped there is gone.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Unmapped {
    pub kind: u32,
    pub pid: u32,
    pub time_ns: u64,
    pub start: u64,
    pub end: u64,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct ThreadExit {
    pub kind: u32,
    pub pid: u32,
    pub time_ns: u64,
    /// Up to the thread's last tick or switch, which for a brief thread leaves out most.
    pub cpu_time_ns: u64,
    /// The CPU time of the process's threads that are already gone.
    pub earlier_threads_ns: u64,
}

/// A thread has left its CPU for good, so its CPU time is final. This comes some milliseconds late.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Freed {
    pub kind: u32,
    pub pid: u32,
    pub time_ns: u64,
    pub cpu_time_ns: u64,
    /// The part of that which its [`ThreadExit`] lacked.
    pub since_exit_ns: u64,
    /// What the process's clock holds for all its threads that are gone, this one among them.
    pub dead_threads_ns: u64,
    /// Then the whole process has been reaped.
    pub is_main_thread: u64,
}

/// The process is no longer a target, and nor is anything that it starts from now on.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Dropped {
    pub kind: u32,
    pub pid: u32,
    pub time_ns: u64,
    /// That of one thread, and of those that are gone.
    pub cpu_time_ns: u64,
}

/// A hardware counter's sample whose user stack is yet to be walked.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Overflow {
    /// The address of the thread's task.
    pub task: u64,
    /// No register is known if the kernel was in the middle of saving or restoring them.
    pub user: UserContext,
    pub record: KernelSample,
}

/// A sample's record with only kernel frames.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct KernelSample {
    pub sample: Sample,
    pub frames: [u64; MAX_KERNEL_FRAMES],
}

/// A thread in a wait that was not walked, for the recorder to walk while it stays blocked.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Blocked {
    pub kind: u32,
    pub kernel_words: u32,
    /// The key of its wait.
    pub task: u64,
    pub time_ns: u64,
    pub wait: Wait,
    pub user: UserContext,
    pub kernel: [u64; MAX_KERNEL_FRAMES],
}

/// `name` or `name [module]`, or the address in hex if it has no symbol, and then a zero byte.
pub type KernelName = [u8; 512];

/// Kept for each CPU.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Counters {
    /// For each event, the overflows in any process, target or not; and then the targets' waits.
    pub runs: [u64; MAX_EVENTS + 1],
    /// The targets' samples, counted before anything can go wrong with them.
    pub taken_samples: [u64; MAX_EVENTS + 1],
    pub lost_samples: [u64; MAX_EVENTS + 1],
    /// Those of the lost samples that overflowed while their CPU took no interrupts.
    pub lost_uninterruptible: u64,
    /// Waits whose time is missing.
    pub lost_waits: u64,
    /// New processes that the full process map had no room for.
    pub lost_processes: u64,
    /// Processes that were dropped because the owner may not trace them.
    pub refused_processes: u64,
    pub probes: ProbeCounters,
}

/// Of the probes on allocators.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub struct ProbeCounters {
    pub traps: u64,
    /// Those of the traps that are at an instruction which the kernel cannot emulate.
    pub steps: u64,
    /// The calls that allocate, and their time from entry to return, nearly all of which is one trap's.
    pub calls: u64,
    pub calls_ns: u64,
    pub walks_ns: u64,
    pub lost_samples: u64,
    pub lost_releases: u64,
}
