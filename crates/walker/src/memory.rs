//! How the walkers see a target's memory.

use bytemuck::Pod;

/// The smallest page of any supported machine. Memory is copied in such pieces, each of which is readable whole or not at all.
pub const PAGE_BYTES: u64 = 4096;
pub const PAGE_WORDS: usize = PAGE_BYTES as usize / 8;

pub trait Memory {
    /// Fills the first `length` bytes of `into`. False if they are unreadable or do not fit.
    fn read<T: Pod>(&mut self, address: u64, into: &mut T, length: usize) -> bool;

    #[inline(always)]
    fn word(&mut self, address: u64) -> Option<u64> {
        let mut word = 0u64;
        self.read(address, &mut word, 8).then_some(word)
    }
}

/// Memory for tests: bytes that start at an address.
#[cfg(test)]
pub(crate) struct Region(pub u64, pub Vec<u64>);

#[cfg(test)]
impl Memory for Region {
    fn read<T: Pod>(&mut self, address: u64, into: &mut T, length: usize) -> bool {
        let start = address.wrapping_sub(self.0) as usize;
        let bytes: &[u8] = bytemuck::cast_slice(&self.1);
        let source = bytes.get(start..).and_then(|rest| rest.get(..length));
        let target = bytemuck::bytes_of_mut(into).get_mut(..length);
        source.zip(target).map(|(source, target)| target.copy_from_slice(source)).is_some()
    }
}
