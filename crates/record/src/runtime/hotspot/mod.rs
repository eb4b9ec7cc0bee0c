//! HotSpot, the usual Java virtual machine.
//!
//! Its interpreter calls by setting a return address and jumping, and its frames may begin below where
//! the caller's stack ended. A compiled method has no way out that it has not yet taken, so a
//! thread's main loop leads to no `ret`. Only the interpreter is sure to keep frame pointers, so following
//! them would skip the compiled methods in between.

#[cfg(target_arch = "aarch64")]
mod aarch64;
#[cfg(target_arch = "x86_64")]
mod x86_64;

use sampler_symbolize::unwind::MachineCode;

#[cfg(target_arch = "aarch64")]
use self::aarch64 as cpu;
#[cfg(target_arch = "x86_64")]
use self::x86_64 as cpu;
use super::others::USE_ITS_OWN_PROFILER;
use super::{GeneratedFrames, JitRuntime};

pub const RUNTIME: JitRuntime = JitRuntime {
    is_its_file: |name| name.starts_with("libjvm.so"),
    how_to_walk: USE_ITS_OWN_PROFILER,
    how_to_name: "run `jcmd PID Compiler.perfmap` before the recording ends",
    frames: Some(&Frames),
};

/// From the frame pointer, in an interpreted frame: the caller's stack pointer.
const CALLERS_SP: i64 = -8;
/// A method has at most 65,535 locals, and they lie between the two frames.
const WIDEST_GAP_BYTES: u64 = 8 << 16;

struct Frames;

impl GeneratedFrames for Frames {
    fn is_return_address(&self, code: MachineCode<'_>, address: u64) -> bool {
        cpu::resumes_interpreter(code, address)
    }

    fn function_start(&self, code: MachineCode<'_>, address: u64) -> Option<u64> {
        let before = code.bytes.get(..address.checked_sub(code.start)? as usize)?;
        Some(code.start.wrapping_add(cpu::last_prologue(before)? as u64))
    }

    /// It is known only if the frame is an interpreted one.
    fn callers_stack_pointer(&self, frame_pointer: u64, word_at: &mut dyn FnMut(u64) -> Option<u64>) -> Option<u64> {
        let above_return_address = frame_pointer.wrapping_add(16);
        let sp = word_at(frame_pointer.wrapping_add_signed(CALLERS_SP))?;
        (sp.wrapping_sub(above_return_address) < WIDEST_GAP_BYTES && sp.is_multiple_of(8)).then_some(sp)
    }
}
