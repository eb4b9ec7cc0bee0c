//! How programs and the kernel use the registers.

use crate::cpu::Registers;

/// X0 to X30, and the stack pointer.
pub const REGISTER_COUNT: usize = 32;
pub const FRAME_POINTER: u8 = 29;
/// A call puts its return address here. It is known only in a frame that was interrupted.
pub const LINK: u8 = 30;
pub const STACK_POINTER: u8 = 31;
/// It takes a system call's first argument, and then its result.
pub const RESULT: u8 = 0;
pub const CALL_NUMBER: u8 = 8;

/// A function that calls no other needs no stack.
pub const SMALLEST_FRAME_BYTES: u64 = 0;
/// The conventions allow no data below the stack pointer, but Go keeps its frame pointer there.
pub const RED_ZONE_BYTES: u64 = 8;
/// Where glibc and musl keep a thread's id, in its descriptor.
pub const THREAD_ID_OFFSETS: [u64; 2] = [0xd0, 0x20];

/// Whether `descriptor`, which is what `pthread_self` gives, is that of the thread with this thread pointer.
///
/// The descriptor ends at the pointer. Its size depends on the C library, but a stack lies between any two.
#[inline(always)]
pub fn is_descriptor_of(descriptor: u64, thread_pointer: u64) -> bool {
    const LARGEST_DESCRIPTOR_BYTES: u64 = 4096;
    thread_pointer.wrapping_sub(descriptor) < LARGEST_DESCRIPTOR_BYTES
}

impl Registers {
    /// Set in `known` while the thread is in a system call that has no result yet.
    pub const IN_CALL: u64 = 1 << REGISTER_COUNT;

    /// The first argument of the system call that the thread is in, or 0.
    pub fn call_argument(&self) -> u64 {
        self.get(RESULT).filter(|_| self.known & Self::IN_CALL != 0).unwrap_or(0)
    }

    /// Whether the last system call is known to have started this thread. Its link register is still its parent's.
    pub fn is_on_new_stack(&self) -> bool {
        const CLONE: u64 = 220;
        const CLONE3: u64 = 435;
        let is_given_a_stack = match self.get(CALL_NUMBER) {
            Some(CLONE) => self.get(1) == Some(self.sp()),
            number => number == Some(CLONE3),
        };
        is_given_a_stack && self.get(RESULT) == Some(0)
    }
}
