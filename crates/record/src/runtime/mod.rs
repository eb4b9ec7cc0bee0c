//! Language runtimes: how each is recognized, how its frames are walked, and what to tell a user who lacks them.
//!
//! A runtime that generates machine code is a [`JitRuntime`] in [`JIT_RUNTIMES`]. CPython's frames are on the heap
//! instead, so the walker reads them, and [`python`] splices them into the native stack.

mod hotspot;
mod others;
pub mod python;

use std::path::Path;

use sampler_symbolize::unwind::MachineCode;

/// A process's runtime is the one whose file it mapped last.
pub const JIT_RUNTIMES: &[JitRuntime] =
    &[hotspot::RUNTIME, others::DOT_NET, others::ERLANG, others::LUAJIT, others::NODE, others::PHP, others::PYPY];

pub struct JitRuntime {
    /// Whether a mapped file of this name is the runtime's program or library.
    is_its_file: fn(&str) -> bool,
    /// The remedies for a stack that ends in its generated code, and for such code that has no name.
    pub how_to_walk: &'static str,
    pub how_to_name: &'static str,
    /// For a runtime whose generated code breaks the usual rules. Such code is never walked by frame pointers alone.
    pub frames: Option<&'static dyn GeneratedFrames>,
}

/// What the unwinder cannot tell from a runtime's machine code by itself.
pub trait GeneratedFrames {
    /// Whether execution can return to `address`, although no call instruction comes before it.
    fn is_return_address(&self, code: MachineCode<'_>, address: u64) -> bool;

    fn function_start(&self, code: MachineCode<'_>, address: u64) -> Option<u64>;

    /// The caller's stack pointer, where it is not just above the frame's return address. `word_at` reads the stack.
    fn callers_stack_pointer(&self, frame_pointer: u64, word_at: &mut dyn FnMut(u64) -> Option<u64>) -> Option<u64>;
}

impl JitRuntime {
    pub const UNKNOWN: Self = Self {
        is_its_file: |_| false,
        how_to_walk: "turn on the runtime's frame pointers if it has that option, or use its own profiler",
        how_to_name: "if the runtime has an option to write /tmp/perf-PID.map or a jitdump, turn it on",
        frames: None,
    };

    pub(crate) fn of_file(path: &Path) -> Option<&'static Self> {
        let name = path.file_name()?.to_string_lossy();
        JIT_RUNTIMES.iter().find(|runtime| (runtime.is_its_file)(&name))
    }
}
