//! What each walk keeps between its steps. It lives in a map, since an eBPF stack has only 512 bytes.

use sampler_walker::cpu::{Registers, Rule};
use sampler_walker::python::digests::Digests;
use sampler_walker::python::frames::Walk;
use sampler_walker::python::threads::Search;
use sampler_walker::python::{Code, Fields, PythonEntry};

use crate::stack_window::StackWindow;

pub const RULE_CACHE_BITS: u32 = 12;
pub const POSITIONS: usize = 1 << 11;
pub const FRAME_CACHE_BITS: u32 = 11;

#[repr(C)]
pub struct NativeState {
    pub registers: Registers,
    pub interpreter_frames: u64,
    pub frames: u64,
    /// Makes a cache key from an address, differently for each generation of mappings.
    pub salt: u64,
    pub stack: StackWindow,
    pub cache: [CachedRule; 1 << RULE_CACHE_BITS],
    /// Copies from `cache`, by the stack pointer at which each was last needed. Outer frames stay where they are, so
    /// a walk finds their rules in a row. Each page of `cache` that it touches costs it a miss in the TLB.
    pub by_position: [CachedRule; POSITIONS],
}

#[derive(Clone, Copy)]
#[repr(C)]
pub struct CachedRule {
    pub key: u64,
    pub rule: Rule,
}

#[repr(C)]
pub struct CopyState {
    /// The sampled stack pointer.
    pub sp: u64,
    /// Whether the walk stopped for want of a rule, which leaves its registers intact.
    pub can_resume: u64,
    /// The stack pointer that the recorder starts from.
    pub from: u64,
    pub page: u64,
    pub stride: u64,
    /// Within a known stack, a page that was never touched is a hole and not the end.
    pub skip_holes: u64,
}

#[repr(C)]
pub struct PythonState {
    pub search: Search,
    pub walk: Walk,
    pub salt: u64,
    pub next_state: u64,
    pub depth: u64,
    pub generated_frames: u64,
    pub digests: Digests,
    pub spare: Fields,
    pub code: Code,
    /// Two for each hash, the newer first, because a miss can cost five reads.
    pub cache: [[CachedFrame; 2]; 1 << FRAME_CACHE_BITS],
    /// Copies from `cache`, by the frame's address, as in [`NativeState`].
    pub by_position: [CachedFrame; POSITIONS],
}

#[derive(Clone, Copy)]
#[repr(C)]
pub struct CachedFrame {
    pub key: u64,
    pub entry: PythonEntry,
    pub checks: u32,
    pub is_generated: u32,
}
