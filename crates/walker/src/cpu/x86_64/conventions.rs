//! How programs and the kernel use the registers.

use crate::cpu::Registers;

pub const REGISTER_COUNT: usize = 16;
/// DWARF's numbers for the registers that the walker tracks from frame to frame.
pub const RBX: u8 = 3;
pub const RBP: u8 = 6;
pub const RSP: u8 = 7;

pub const STACK_POINTER: u8 = RSP;
pub const FRAME_POINTER: u8 = RBP;
/// RAX, which a system call returns its result in.
pub const RESULT: u8 = 0;
const RDI: u8 = 5;

/// A call pushes its return address.
pub const SMALLEST_FRAME_BYTES: u64 = 8;
/// A function that calls no other may keep data this far below the stack pointer.
pub const RED_ZONE_BYTES: u64 = 128;
/// Where glibc and musl keep a thread's id, in its descriptor.
pub const THREAD_ID_OFFSETS: [u64; 2] = [0x2d0, 0x30];

/// Whether `descriptor`, which is what `pthread_self` gives, is that of the thread with this FS base.
#[inline(always)]
pub fn is_descriptor_of(descriptor: u64, thread_pointer: u64) -> bool {
    descriptor == thread_pointer
}

/// Gives `first` if `result` is that of a call that has not returned: `ENOSYS` while it lasts, and one of the codes for
/// a restart while a signal has stopped the thread in it.
#[inline(always)]
pub fn argument_of_open_call(result: u64, first: u64) -> u64 {
    if matches!(result.cast_signed(), -38 | -516..=-512) { first } else { 0 }
}

impl Registers {
    /// The first argument of the system call that the thread is in, or 0.
    pub fn call_argument(&self) -> u64 {
        self.get(RESULT).zip(self.get(RDI)).map_or(0, |(result, first)| argument_of_open_call(result, first))
    }

    /// Whether the last system call is known to have started this thread. The result has replaced the call's number.
    pub fn is_on_new_stack(&self) -> bool {
        false
    }
}
