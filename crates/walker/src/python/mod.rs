//! The Python walk: from the runtime to a thread's state, to its frames, to their code objects.

mod activity;
pub mod code;
pub mod digests;
pub mod frames;
pub mod layout;
mod output;
pub mod threads;

use bytemuck::{Pod, Zeroable};

pub use self::activity::Activity;
pub use self::output::{Code, CodeContext, PythonEntry, Text};
use crate::memory::Memory;

/// The start of one of the interpreter's structures, fetched with a single read.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Fields([u64; 32]);

impl Fields {
    #[inline(always)]
    fn load(&mut self, memory: &mut impl Memory, address: u64, length: u16) -> bool {
        memory.read(address, &mut self.0, length.into())
    }

    /// The bytes from `offset` to the end of its word. A narrower field is its low bits.
    #[inline(always)]
    fn at(&self, offset: u16) -> u64 {
        self.0[usize::from(offset) / 8 % 32] >> (offset % 8 * 8)
    }
}
