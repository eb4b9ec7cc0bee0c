//! A copy of the part of the user stack that a walk has reached.
//!
//! A read from the process costs as much as five frames, and a whole page as much as forty. So one read takes all
//! that is in use of a page. It takes no more, since a large frame may have pages that were never touched, unless the
//! rest of the stack fits too. The Python walk then also finds what it needs of the stack here.

use bytemuck::Pod;
use sampler_walker::memory::{Memory, PAGE_BYTES, PAGE_WORDS};

use crate::helpers::UserMemory;

#[repr(C)]
pub struct StackWindow {
    /// A multiple of 8.
    pub start: u64,
    /// In bytes. What `words` has beyond it may be another process's.
    pub length: u64,
    /// Where the stack ends, or 0.
    pub top: u64,
    pub words: [u64; PAGE_WORDS],
}

impl StackWindow {
    #[inline(always)]
    fn held(&self, address: u64) -> Option<u64> {
        let offset = address.wrapping_sub(self.start);
        (offset < self.length && offset.is_multiple_of(8)).then(|| self.words[offset as usize / 8 % PAGE_WORDS])
    }

    #[inline(always)]
    fn move_to(&mut self, address: u64) {
        let (start, to_top) = (address & !7, self.top.wrapping_sub(address).wrapping_sub(1) & !7);
        let last = if to_top < PAGE_BYTES { to_top } else { PAGE_BYTES - 8 - start % PAGE_BYTES };
        let length = last.wrapping_add(8);
        (self.start, self.length) =
            (start, if UserMemory.read(start, &mut self.words, length as usize) { length } else { 0 });
    }
}

impl Memory for StackWindow {
    #[inline(always)]
    fn read<T: Pod>(&mut self, address: u64, into: &mut T, length: usize) -> bool {
        UserMemory.read(address, into, length)
    }

    #[inline(always)]
    fn word(&mut self, address: u64) -> Option<u64> {
        if address.wrapping_sub(self.start) >= self.length {
            self.move_to(address);
        }
        self.held(address)
    }
}

/// The process's memory, for a walk that reads only some of its words from the stack.
pub struct BesideStack<'a>(pub &'a StackWindow);

impl Memory for BesideStack<'_> {
    #[inline(always)]
    fn read<T: Pod>(&mut self, address: u64, into: &mut T, length: usize) -> bool {
        UserMemory.read(address, into, length)
    }

    #[inline(always)]
    fn word(&mut self, address: u64) -> Option<u64> {
        self.0.held(address).or_else(|| UserMemory.word(address))
    }
}
