//! Where one version of CPython keeps what the walk needs.

use bytemuck::{Pod, Zeroable};

use crate::memory::Memory;

/// How a Python frame is tied to the native frame that runs it.
pub mod link {
    /// Up to 3.9: each has an evaluation frame of its own, which only symbols can identify.
    pub const NONE: u16 = 0;
    /// 3.10: each has a `CFrame` on the C stack, in a list of their own.
    pub const CFRAME_EACH: u16 = 1;
    /// 3.11: each `_PyCFrame` on the C stack points to the newest frame that it runs.
    pub const CFRAME_GROUP: u16 = 2;
    /// From 3.12: an entry frame on the C stack follows each group in the list of frames.
    pub const ENTRY_FRAME: u16 = 3;
}

/// Byte offsets, named structure first. Each `_bytes` is how much of a structure to read.
/// A field that a version lacks is 0, unless its comment says otherwise.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct Layout {
    pub interpreter_next: u32,
    pub interpreter_threads: u32,
    /// A pointer, from 3.12. Before that the GIL itself is at `runtime_gil`.
    pub interpreter_gil: u32,
    pub runtime_gil: u32,
    /// The collector's flag, which in 3.8 is at `runtime_collecting`.
    pub interpreter_collecting: u32,
    pub runtime_collecting: u32,
    pub runtime_interpreters: u16,
    pub runtime_finalizing: u16,
    pub gil_holder: u16,
    pub gil_locked: u16,
    pub gil_bytes: u16,
    pub thread_interpreter: u16,
    pub link: u16,
    pub thread_bytes: u16,
    pub thread_next: u16,
    pub thread_id: u16,
    pub thread_context_version: u16,
    /// Where this is absent, the current frame is in the `cframe`.
    pub thread_frame: u16,
    pub thread_cframe: u16,
    /// The `cframe` inside the state, which ends the list. 3.10 leaves its link uninitialised.
    pub thread_root_cframe: u16,
    pub cframe_frame: u16,
    pub cframe_previous: u16,
    pub frame_bytes: u16,
    pub frame_previous: u16,
    pub frame_code: u16,
    pub frame_globals: u16,
    /// Present where there is a `code_bytecode`, and then it may be 0.
    pub frame_function: u16,
    pub frame_locals: u16,
    /// A pointer where there is a `code_bytecode`, and an `int` before that.
    pub frame_instruction: u16,
    pub frame_owner: u16,
    pub frame_bytecode_copy: u16,
    /// The lowest value of `frame_owner` that marks an entry frame.
    pub entry_owner: u16,
    pub object_type: u16,
    pub object_size: u16,
    pub code_bytes: u16,
    /// The qualified name, where there is one.
    pub code_name: u16,
    pub code_file: u16,
    pub code_first_line: u16,
    pub code_line_table: u16,
    pub code_constants: u16,
    pub code_names: u16,
    pub code_version: u16,
    pub code_bytecode: u16,
    /// A free-threaded build gives each thread its own copy of the bytecode.
    pub code_bytecode_copies: u16,
    pub copies_entries: u16,
    pub bytes_data: u16,
    pub tuple_items: u16,
    pub string_length: u16,
    pub string_state: u16,
    /// Bit positions within the state.
    pub string_width_bit: u16,
    pub string_compact_bit: u16,
    pub string_ascii_bit: u16,
    pub string_ascii_data: u16,
    pub string_wide_data: u16,
}

/// One process's interpreter, in runtime addresses. All zero where there is none.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct Interpreter {
    pub runtime: u64,
    /// `PyCode_Type`, or 0 if it has no symbol.
    pub code_type: u64,
    /// The interpreter's machine code.
    pub text_start: u64,
    pub text_end: u64,
    pub layout: Layout,
}

impl Interpreter {
    /// Whether it has begun to shut down, which it does after the program's threads and `atexit` functions.
    #[inline(always)]
    pub fn is_ending(&self, memory: &mut impl Memory) -> bool {
        self.has_pointer_at(self.layout.runtime_finalizing, memory)
    }

    /// Whether it is in the midst of that. A program that embeds it may go on afterwards.
    #[inline(always)]
    pub fn is_finalizing(&self, memory: &mut impl Memory) -> bool {
        self.is_ending(memory) && self.has_pointer_at(self.layout.runtime_interpreters, memory)
    }

    #[inline(always)]
    fn has_pointer_at(&self, offset: u16, memory: &mut impl Memory) -> bool {
        self.runtime != 0 && memory.word(self.runtime.wrapping_add(offset.into())).is_some_and(|word| word != 0)
    }

    #[inline(always)]
    pub fn contains(&self, address: u64) -> bool {
        address.wrapping_sub(self.text_start) < self.text_end.wrapping_sub(self.text_start)
    }
}
