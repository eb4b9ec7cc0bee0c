//! HotSpot's frames on arm64.

use sampler_symbolize::unwind::MachineCode;

/// Whether `address` is where the interpreter goes on after a call. It first takes back its stack, which it keeps two
/// words below the frame pointer.
pub fn resumes_interpreter(code: MachineCode<'_>, address: u64) -> bool {
    // ldur xN, [x29, #-16]
    code.word_at(address).is_some_and(|word| word & !31 == 0xf85f_03a0)
}

/// The offset of the last prologue. A method that makes calls first touches the stack far below.
pub fn last_prologue(code: &[u8]) -> Option<usize> {
    // sub x9, sp, #N, lsl #12; str xzr, [x9]
    code.windows(8).rposition(|bytes| matches!(bytes, [0xe9, _, 0x40, 0xd1, 0x3f, 0x01, 0x00, 0xf9]))
}
