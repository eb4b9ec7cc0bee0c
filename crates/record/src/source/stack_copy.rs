//! The pages of a stack that a source copied, for a sample that is unwound in user space.

use bytemuck::Pod;
use sampler_walker::memory::{Memory, PAGE_BYTES, PAGE_WORDS};

#[derive(Clone, Default)]
pub struct StackCopy {
    /// The time of the sample that the pages belong to.
    time_ns: u64,
    addresses: Vec<u64>,
    words: Vec<u64>,
    /// Copies that start at an address and are no whole pages, as perf makes them.
    stretches: Vec<(u64, Vec<u8>)>,
}

impl StackCopy {
    pub fn of_bytes(address: u64, bytes: &[u8]) -> Self {
        Self { stretches: vec![(address, bytes.to_vec())], ..Self::default() }
    }

    pub fn add_bytes(&mut self, address: u64, bytes: &[u8]) {
        self.stretches.push((address, bytes.to_vec()));
    }

    pub fn bytes(&self) -> usize {
        self.stretches.iter().map(|(_, bytes)| bytes.len()).sum::<usize>() + 8 * self.words.len()
    }

    /// Drops the pages of any other sample.
    pub fn select(&mut self, time_ns: u64) -> &mut Self {
        if self.time_ns != time_ns {
            self.time_ns = time_ns;
            self.addresses.clear();
            self.words.clear();
        }
        self
    }

    pub fn add(&mut self, time_ns: u64, address: u64, words: &[u64; PAGE_WORDS]) {
        self.select(time_ns).addresses.push(address);
        self.words.extend(words);
    }

    /// From `address` to the end of its page or stretch.
    fn bytes_from(&self, address: u64) -> Option<&[u8]> {
        for (start, bytes) in &self.stretches {
            if let Some(bytes @ [_, ..]) = bytes.get(address.wrapping_sub(*start) as usize..) {
                return Some(bytes);
            }
        }
        let index = self.addresses.iter().position(|&page| page == address & !(PAGE_BYTES - 1))?;
        bytemuck::cast_slice(&self.words[index * PAGE_WORDS..][..PAGE_WORDS]).get((address % PAGE_BYTES) as usize..)
    }
}

impl Memory for &StackCopy {
    fn read<T: Pod>(&mut self, mut address: u64, into: &mut T, length: usize) -> bool {
        let Some(mut rest) = bytemuck::bytes_of_mut(into).get_mut(..length) else { return false };
        while !rest.is_empty() {
            let Some(bytes) = self.bytes_from(address) else { return false };
            let (part, after) = rest.split_at_mut(bytes.len().min(rest.len()));
            part.copy_from_slice(&bytes[..part.len()]);
            (address, rest) = (address.wrapping_add(part.len() as u64), after);
        }
        true
    }
}
