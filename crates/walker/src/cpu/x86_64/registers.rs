//! A frame's registers.

use bytemuck::{Pod, Zeroable};

use crate::CodeAddress;

/// DWARF's numbers for the registers that the walker tracks from frame to frame.
pub const RBX: u8 = 3;
pub const RBP: u8 = 6;
pub const RSP: u8 = 7;

const RAX: u8 = 0;
const RDI: u8 = 5;

/// Gives `first` if `result` is that of a call that has not returned: `ENOSYS` while it lasts, and one of the codes for
/// a restart while a signal has stopped the thread in it.
#[inline(always)]
pub fn argument_of_open_call(result: u64, first: u64) -> u64 {
    if matches!(result.cast_signed(), -38 | -516..=-512) { first } else { 0 }
}

#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Registers {
    /// In DWARF's order.
    pub values: [u64; 16],
    pub ip: CodeAddress,
    /// A bit for each of `values` that holds this frame's value.
    pub known: u64,
}

impl Registers {
    pub const ALL_KNOWN: u64 = 0xffff;

    #[inline(always)]
    pub fn sp(&self) -> u64 {
        self.values[RSP as usize]
    }

    pub fn set_sp(&mut self, sp: u64) {
        self.values[RSP as usize] = sp;
    }

    pub fn frame_pointer(&self) -> Option<u64> {
        self.get(RBP)
    }

    /// The caller's stack pointer, if this frame keeps a frame pointer.
    pub fn sp_above_frame_pointer(&self) -> Option<u64> {
        Some(self.frame_pointer()?.wrapping_add(16))
    }

    /// What a system call has just returned.
    pub fn return_value(&self) -> Option<u64> {
        self.get(RAX)
    }

    /// The first argument of the system call that the thread is in, or 0.
    pub fn call_argument(&self) -> u64 {
        self.get(RAX).zip(self.get(RDI)).map_or(0, |(result, first)| argument_of_open_call(result, first))
    }

    #[inline(always)]
    pub fn get(&self, register: u8) -> Option<u64> {
        (self.known >> (register & 15) & 1 != 0).then(|| self.values[register as usize & 15])
    }
}

/// What it takes to walk the user stack of a thread that is not running.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct UserContext {
    pub registers: Registers,
    /// The base of its thread-local storage, by which CPython knows the thread.
    pub fs_base: u64,
    /// 0 if it is not known.
    pub stack_top: u64,
    pub is_64_bit: u64,
}
