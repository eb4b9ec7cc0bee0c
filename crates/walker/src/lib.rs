//! The stack walker: one step of native unwinding, and the walk over CPython's frames.
//!
//! The same code runs in the eBPF programs and in user space. It therefore does no I/O, and has no path to
//! a panic, which the kernel's verifier would refuse.
#![cfg_attr(not(test), no_std)]

pub mod cpu;
mod frame;
pub mod memory;
pub mod python;
pub mod search;

pub use frame::{CodeAddress, NativeFrame, Stop};

/// The ceiling of `--max-depth`.
pub const MAX_DEPTH: u32 = 2048;
/// Twice the deepest stack, because an interpreter's own frames do not count towards the depth.
pub const MAX_NATIVE_FRAMES: u32 = 2 * MAX_DEPTH;
pub const MAX_KERNEL_FRAMES: usize = 127;
/// Unwind rules are built for 64 KiB of code at a time, so that an offset within such a chunk fits 16 bits.
pub const CHUNK_SHIFT: u32 = 16;

/// Folds `value` into the hash `state`. A target could make it collide, but would only spoil its own profile.
#[inline(always)]
pub fn mix(state: u64, value: u64) -> u64 {
    let product = (state ^ value).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    product ^ (product >> 29)
}
