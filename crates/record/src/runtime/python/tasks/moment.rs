//! A process's memory within one callback of an event loop, or between two.
//!
//! A busy loop enters its next callback sooner than a chain can be followed, pointer by pointer. So the blocks that
//! earlier attempts needed are fetched in one system call, between two readings of the thread's context version.

use bytemuck::Pod;
use sampler_walker::memory::Memory;

use crate::access::ThreadMemory;
use crate::runtime::python::Object;
use crate::runtime::python::objects::BLOCK_BYTES;

const MOST_FETCHED_BLOCKS: usize = 64;

pub struct Moment<'a> {
    memory: ThreadMemory<'a>,
    version: Object,
    version_before: Option<u64>,
    /// `None` once a block was read that had not been fetched.
    version_after: Option<u64>,
    /// The addresses of the fetched blocks, and their bytes.
    fetched: (Vec<u64>, Vec<u8>),
    used: Vec<u64>,
}

impl<'a> Moment<'a> {
    /// The word at `version` changes whenever the loop enters or leaves a callback.
    pub fn begin(mut memory: ThreadMemory<'a>, version: Object, blocks: &[u64]) -> Self {
        let range = |start: u64, bytes: usize| start..start.saturating_add(bytes as u64);
        let word = [range(version.0, 8)];
        let ranges =
            [&word[..], &Vec::from_iter(blocks.iter().map(|&start| range(start, BLOCK_BYTES))), &word].concat();
        let mut bytes = vec![0; blocks.len() * BLOCK_BYTES + 16];
        let mut moment =
            Self { memory, version, version_before: None, version_after: None, fetched: <_>::default(), used: vec![] };
        if !blocks.is_empty() && memory.0.read_ranges(memory.1, &ranges, &mut bytes) == bytes.len() {
            moment.version_before = bytes.first_chunk().copied().map(u64::from_ne_bytes);
            moment.version_after = bytes.last_chunk().copied().map(u64::from_ne_bytes);
            moment.fetched = (blocks.to_vec(), bytes.split_off(8));
        } else {
            moment.version_before = memory.word(version.0);
        }
        moment
    }

    /// Says whether all that was read is of one moment, and adds the blocks that were used to `needed`.
    pub fn end(&mut self, needed: &mut Vec<u64>) -> bool {
        let is_whole = self.version_after.or_else(|| self.memory.word(self.version.0)) == self.version_before;
        needed.append(&mut self.used);
        needed.sort_unstable();
        needed.dedup();
        needed.truncate(MOST_FETCHED_BLOCKS);
        is_whole
    }
}

impl Memory for Moment<'_> {
    /// Only for whole blocks.
    fn read<T: Pod>(&mut self, address: u64, into: &mut T, length: usize) -> bool {
        let (addresses, bytes) = &self.fetched;
        if let Ok(index) = addresses.binary_search(&address) {
            bytemuck::bytes_of_mut(into)[..length].copy_from_slice(&bytes[index * BLOCK_BYTES..][..length]);
            return true;
        }
        self.version_after = None;
        let is_readable = self.memory.read(address, into, length);
        self.used.extend(is_readable.then_some(address));
        is_readable
    }
}
