//! The maps that the recorder fills and the kernel's walker reads.
//!
//! An address leads to a [`Space`], to one of its [`Mapping`]s, to that file's directory of
//! chunks, to a row, to a rule. Directories and rows are 32-bit words in one array:
//!
//! - A directory has a word for each chunk: where its rows start, or 0 while they are absent.
//! - A chunk is a count and then rows in address order. The first row is at offset 0.
//! - A row is an offset within the chunk (high half) and an index into the rules (low half).

use bytemuck::{Pod, Zeroable};
use sampler_walker::python::layout::Interpreter;

pub const BLOCK_WORDS: usize = 1024;
pub type Block = [u32; BLOCK_WORDS];

pub const MAX_RULES: u32 = 1 << 14;
pub const MAX_INFERRED_RULES: u32 = 1 << 14;
pub const MAX_PROCESSES: u32 = 1 << 14;
/// The length of the circular array that holds every space's mappings.
pub const MAPPING_SLOTS: u32 = 1 << 14;
pub const MAPPINGS_PER_SPACE_BITS: u32 = 10;

/// A target, by its pid. The kernel keeps these current.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Process {
    pub exec_ns: u64,
    /// When published mappings last became wrong: at exec, or when an address range was reused.
    pub changed_ns: u64,
    /// Differs for each process and each exec, so that equal addresses hash differently.
    pub salt: u64,
    /// Not sampled until its next exec: a command that is still a copy of its launcher.
    pub dormant: u16,
    /// The user named it, or it is the command.
    pub is_listed: u16,
    /// Its interpreter was seen to put a new code object exactly where an old one was.
    pub recycles_code: u32,
}

/// What the recorder knows of a process's address space. A child inherits its parent's.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Space {
    /// The recorder had applied every change up to this time.
    pub as_of_ns: u64,
    /// Names this list of mappings. Never 0.
    pub generation: u32,
    pub first_mapping: u32,
    pub mapping_count: u64,
    pub interpreter: Interpreter,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct Mapping {
    pub start: u64,
    pub end: u64,
    /// The runtime address of the first byte of the file's first chunk.
    pub origin: u64,
    /// Where the file's directory starts, or [`Mapping::FRAME_POINTERS`].
    pub directory: u32,
    /// Slots are reused, so a reader checks that this is still its space's.
    pub generation: u32,
}

impl Mapping {
    /// Generated code that keeps frame pointers.
    pub const FRAME_POINTERS: u32 = 0;
}

/// The key of a rule that the recorder worked out for an address with no unwind data.
#[inline(always)]
pub fn inferred_key(directory: u32, offset: u64) -> u64 {
    u64::from(directory) << 32 | (offset & 0xffff_ffff)
}
