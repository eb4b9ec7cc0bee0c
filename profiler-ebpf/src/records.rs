//! What the kernel sends through the ring buffer. Each record starts with its kind, as a `u32`.

use bytemuck::{Pod, Zeroable};

use crate::memory::PAGE_WORDS;
use crate::unwind::CodeAddress;

pub mod kind {
    pub const SAMPLE: u32 = 1;
    pub const STACK_PAGE: u32 = 2;
    pub const CODE: u32 = 3;
    pub const UNMAPPED: u32 = 4;
    pub const THREAD_EXIT: u32 = 5;
}

/// How a walk ended.
pub mod end {
    pub const ROOT: u8 = 0;
    /// There is nothing to walk: no Python, or no user stack, as inside `execve` and `exit`.
    pub const ABSENT: u8 = 1;
    pub const TOO_DEEP: u8 = 2;
    /// The host is to walk the stack, from the registers and the pages sent before the sample.
    pub const DEFERRED: u8 = 3;
    /// As `DEFERRED`, but the ring buffer had no room for the whole stack.
    pub const DEFERRED_IN_PART: u8 = 4;
    pub const UNREADABLE: u8 = 5;
    pub const NOT_64_BIT: u8 = 6;
}

pub const MAX_KERNEL_FRAMES: usize = 127;
/// Twice the deepest stack, because an interpreter's own frames do not count towards the depth.
pub const MAX_NATIVE_FRAMES: u32 = 4096;
/// The most of one stack that is copied for the host: 1 MiB.
pub const MAX_STACK_PAGES: u64 = 256;

/// Followed by the kernel frames, a word each; by [`NativeFrame`]s; when deferred, by the
/// registers to go on from; and by [`PythonEntry`]s. Each list starts at the leaf.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Sample {
    pub kind: u32,
    pub cpu: u32,
    pub pid: u32,
    pub tid: u32,
    pub time_ns: u64,
    pub period: u64,
    /// The `as_of_ns` of the mappings that the walk used, or 0 if there were no current ones.
    pub as_of_ns: u64,
    pub thread_name: [u8; 16],
    pub kernel_words: u16,
    pub native_words: u16,
    pub python_words: u16,
    pub native_end: u8,
    pub python_end: u8,
}

#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct NativeFrame {
    pub ip: CodeAddress,
    pub sp: u64,
}

/// A Python frame, or an anchor: a C-stack address in the native frame that runs the Python
/// frames since the last anchor.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct PythonEntry {
    /// The id of a [`Code`] record, or the anchor's address.
    pub value: u64,
    /// The instruction, in the interpreter's own unit; or one of the constants below.
    pub position: i64,
}

impl PythonEntry {
    pub const ANCHOR: i64 = i64::MIN;
    /// The frames of another interpreter on the same thread follow.
    pub const NEXT_INTERPRETER: i64 = i64::MIN + 1;
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct StackPage {
    pub kind: u32,
    pub cpu: u32,
    /// The time of the sample that this belongs to.
    pub time_ns: u64,
    pub address: u64,
    pub words: [u64; PAGE_WORDS],
}

/// A Python string's characters, cut to fit.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Text {
    pub length: u32,
    /// Bytes for each character: 1 (Latin-1), 2 or 4.
    pub width: u32,
    pub bytes: [u8; 1024],
}

/// A code object, sent before the first sample that names it. The record ends with the used
/// part of `line_table`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Code {
    pub kind: u32,
    pub pid: u32,
    pub id: u64,
    pub time_ns: u64,
    pub address: u64,
    pub first_line: u32,
    /// Zero if part of it lay in a page that the process has not touched yet.
    pub whole: u32,
    pub line_table_length: u64,
    pub name: Text,
    pub file: Text,
    pub line_table: [u8; 32 << 10],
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
    pub cpu_time_ns: u64,
    /// The CPU time of the process's threads that are already gone.
    pub earlier_threads_ns: u64,
}

/// `name` or `name [module]`, or the address in hex if it has no symbol, and then a zero byte.
pub type KernelName = [u8; 512];

/// Kept for each CPU.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Counters {
    /// Samples of any process, target or not.
    pub runs: u64,
    pub lost_samples: u64,
    /// New processes that the full process map had no room for.
    pub lost_processes: u64,
}
