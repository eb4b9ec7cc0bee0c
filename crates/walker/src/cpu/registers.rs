//! A frame's registers.

use bytemuck::{Pod, Zeroable};

use super::{FRAME_POINTER, REGISTER_COUNT, RESULT, STACK_POINTER};
use crate::CodeAddress;

#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Registers {
    /// In DWARF's order.
    pub values: [u64; REGISTER_COUNT],
    pub ip: CodeAddress,
    /// A bit for each of `values` that holds this frame's value.
    pub known: u64,
}

impl Registers {
    pub const ALL_KNOWN: u64 = (1 << REGISTER_COUNT) - 1;

    #[inline(always)]
    pub fn sp(&self) -> u64 {
        self.values[STACK_POINTER as usize]
    }

    #[inline(always)]
    pub fn set_sp(&mut self, sp: u64) {
        self.values[STACK_POINTER as usize] = sp;
    }

    pub fn frame_pointer(&self) -> Option<u64> {
        self.get(FRAME_POINTER)
    }

    /// The caller's stack pointer, if this frame keeps a frame pointer and starts with the pair that it points to.
    pub fn sp_above_frame_pointer(&self) -> Option<u64> {
        Some(self.frame_pointer()?.wrapping_add(16))
    }

    /// What a system call has just returned.
    pub fn return_value(&self) -> Option<u64> {
        self.get(RESULT)
    }

    #[inline(always)]
    pub fn get(&self, register: u8) -> Option<u64> {
        let index = usize::from(register) % REGISTER_COUNT;
        (self.known >> index & 1 != 0).then(|| self.values[index])
    }

    /// `None` makes the register unknown.
    #[inline(always)]
    pub fn set(&mut self, register: u8, value: Option<u64>) {
        let index = usize::from(register) % REGISTER_COUNT;
        match value {
            Some(value) => (self.values[index], self.known) = (value, self.known | 1 << index),
            None => self.known &= !(1 << index),
        }
    }
}

/// What it takes to walk the user stack of a thread that is not running.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct UserContext {
    pub registers: Registers,
    /// The base of its thread-local storage, or its descriptor, by which CPython knows the thread.
    pub thread_pointer: u64,
    /// 0 if it is not known.
    pub stack_top: u64,
    pub is_64_bit: u64,
}
