//! How the kernel keeps each CPU's registers: those of a task, and those at an event.

#[cfg(bpf_target_arch = "aarch64")]
mod aarch64;
#[cfg(bpf_target_arch = "x86_64")]
mod x86_64;

use aya_ebpf::bindings::bpf_perf_event_data;

#[cfg(bpf_target_arch = "aarch64")]
use self::aarch64 as this;
use self::this::{ARGUMENTS, IP, RESULT, SP};
#[cfg(bpf_target_arch = "x86_64")]
use self::x86_64 as this;
use crate::task::{Task, field};

/// The registers at a uprobe.
#[derive(Clone, Copy)]
pub struct Trap(pub *const u64);

impl Trap {
    #[inline(always)]
    pub fn argument<const NUMBER: usize>(self) -> u64 {
        self.register(ARGUMENTS[NUMBER])
    }

    #[inline(always)]
    pub fn result(self) -> u64 {
        self.register(RESULT)
    }

    #[inline(always)]
    pub fn sp(self) -> u64 {
        self.register(SP)
    }

    #[inline(always)]
    fn register(self, word: u32) -> u64 {
        // SAFETY: the context is the kernel's `pt_regs`, which has that word.
        unsafe { self.0.add(word as usize).read_volatile() }
    }
}

impl Task {
    /// The instruction pointer and the stack pointer that the thread last had in user mode.
    #[inline(always)]
    pub fn user_position(self) -> (u64, u64) {
        let saved = self.saved_registers();
        (field(saved, IP * 8), field(saved, SP * 8))
    }
}

/// The registers at an overflow.
#[derive(Clone, Copy)]
pub struct Interrupt(pub *mut bpf_perf_event_data);
