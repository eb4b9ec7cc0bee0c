//! An input as a target's memory.

use bytemuck::Pod;
use sampler_walker::memory::Memory;

/// The bytes repeat with this period, so that mutated pointers of any size still lead somewhere.
pub const PERIOD: u64 = 1 << 16;

pub struct Image<'a>(pub &'a [u8]);

impl Memory for Image<'_> {
    fn read<T: Pod>(&mut self, address: u64, into: &mut T, length: usize) -> bool {
        let source = self.0.get((address % PERIOD) as usize..).and_then(|rest| rest.get(..length));
        let target = bytemuck::bytes_of_mut(into).get_mut(..length);
        source.zip(target).map(|(source, target)| target.copy_from_slice(source)).is_some()
    }
}
