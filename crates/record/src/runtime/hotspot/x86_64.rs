//! HotSpot's frames on x86-64.

use iced_x86::{Instruction, Register};
use sampler_symbolize::unwind::MachineCode;

use crate::runtime::GeneratedFrames;

/// From RBP, in an interpreted frame: the caller's stack pointer, and the frame's own during a call.
const CALLERS_SP: i64 = -8;
const OWN_SP: i64 = -16;
/// A method has at most 65,535 locals, and they lie between the two frames.
const WIDEST_GAP_BYTES: u64 = 8 << 16;

pub struct Frames;

impl GeneratedFrames for Frames {
    /// Whether `address` is where the interpreter goes on after a call. It first takes back its stack.
    fn is_return_address(&self, code: MachineCode<'_>, address: u64) -> bool {
        let loads_own_sp = |instruction: &Instruction| {
            instruction.memory_base() == Register::RBP && instruction.memory_displacement64().cast_signed() == OWN_SP
        };
        // In later versions the slot holds an offset, so a second instruction sets RSP.
        let start: Vec<_> = code.instructions(address).take(2).collect();
        start.first().is_some_and(loads_own_sp) && start.iter().any(|each| each.op0_register() == Register::RSP)
    }

    /// The nearest prologue before `address`. A method that makes calls first touches the stack far below.
    fn function_start(&self, code: MachineCode<'_>, address: u64) -> Option<u64> {
        let before = code.bytes.get(..address.checked_sub(code.start)? as usize)?;
        // mov [rsp - N], eax; push rbp
        let offset = before.windows(8).rposition(|bytes| matches!(bytes, [0x89, 0x84, 0x24, _, _, _, 0xff, 0x55]))?;
        Some(code.start.wrapping_add(offset as u64))
    }

    /// The stack pointer of the caller of the frame at `rbp`, if that frame is an interpreted one.
    fn callers_stack_pointer(&self, rbp: u64, word_at: &mut dyn FnMut(u64) -> Option<u64>) -> Option<u64> {
        let above_return_address = rbp.wrapping_add(16);
        let sp = word_at(rbp.wrapping_add_signed(CALLERS_SP))?;
        (sp.wrapping_sub(above_return_address) < WIDEST_GAP_BYTES && sp.is_multiple_of(8)).then_some(sp)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_ways_to_take_back_the_stack_are_known_and_a_plain_load_is_not() {
        let resumes = |bytes| Frames.is_return_address(MachineCode { start: 0, bytes }, 0);
        assert!(resumes(&[0x48, 0x8b, 0x65, 0xf0])); // mov rsp, [rbp-16]
        assert!(resumes(&[0x48, 0x8b, 0x4d, 0xf0, 0x48, 0x8d, 0x64, 0xcd, 0])); // mov rcx, [rbp-16]; lea rsp, [rbp+8*rcx]
        assert!(!resumes(&[0x48, 0x8b, 0x4d, 0xf0, 0x48, 0x01, 0xc8])); // mov rcx, [rbp-16]; add rax, rcx
        assert!(!resumes(&[0x48, 0x8b, 0x65, 0xf8])); // mov rsp, [rbp-8]
    }
}
