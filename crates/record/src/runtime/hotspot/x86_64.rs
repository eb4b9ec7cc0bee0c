//! HotSpot's frames on x86-64.

use iced_x86::{Instruction, Register};
use sampler_symbolize::unwind::MachineCode;

/// From RBP, in an interpreted frame: its own stack pointer during a call.
const OWN_SP: i64 = -16;

/// Whether `address` is where the interpreter goes on after a call. It first takes back its stack.
pub fn resumes_interpreter(code: MachineCode<'_>, address: u64) -> bool {
    let loads_own_sp = |instruction: &Instruction| {
        instruction.memory_base() == Register::RBP && instruction.memory_displacement64().cast_signed() == OWN_SP
    };
    // In later versions the slot holds an offset, so a second instruction sets RSP.
    let start: Vec<_> = code.instructions(address).take(2).collect();
    start.first().is_some_and(loads_own_sp) && start.iter().any(|each| each.op0_register() == Register::RSP)
}

/// The offset of the last prologue. A method that makes calls first touches the stack far below.
pub fn last_prologue(code: &[u8]) -> Option<usize> {
    // mov [rsp - N], eax; push rbp
    code.windows(8).rposition(|bytes| matches!(bytes, [0x89, 0x84, 0x24, _, _, _, 0xff, 0x55]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_ways_to_take_back_the_stack_are_known_and_a_plain_load_is_not() {
        let resumes = |bytes| resumes_interpreter(MachineCode { start: 0, bytes }, 0);
        assert!(resumes(&[0x48, 0x8b, 0x65, 0xf0])); // mov rsp, [rbp-16]
        assert!(resumes(&[0x48, 0x8b, 0x4d, 0xf0, 0x48, 0x8d, 0x64, 0xcd, 0])); // mov rcx, [rbp-16]; lea rsp, [rbp+8*rcx]
        assert!(!resumes(&[0x48, 0x8b, 0x4d, 0xf0, 0x48, 0x01, 0xc8])); // mov rcx, [rbp-16]; add rax, rcx
        assert!(!resumes(&[0x48, 0x8b, 0x65, 0xf8])); // mov rsp, [rbp-8]
    }
}
