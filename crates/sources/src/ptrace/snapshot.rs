//! A copy of a thread's stack, and of the other pages that were read, for use once it has moved on.

use bytemuck::Pod;
use rustc_hash::FxHashMap;
use sampler_record::source::StackCopy;
use sampler_system::ids::{Pid, Tid};
use sampler_system::procfs::read_memory;
use sampler_walker::cpu::{RED_ZONE_BYTES, UserContext};
use sampler_walker::memory::{Memory, PAGE_BYTES};

pub const LARGEST_STACK_BYTES: usize = 8 << 20;
/// For a stack whose top is not known, such as a goroutine's.
const GUESSED_STACK_BYTES: u64 = 128 << 10;

/// A page that it does not have yet is read from the process.
pub struct Snapshot {
    tid: Tid,
    pub stack: StackCopy,
    pages: FxHashMap<u64, Vec<u8>>,
}

impl Snapshot {
    /// Fills in the top of the stack. Other threads than the main one have their local storage just above theirs.
    /// `buffer` has [`LARGEST_STACK_BYTES`], and spares the target the wait for new memory.
    pub fn take((pid, tid): (Pid, Tid), context: &mut UserContext, main_stack_top: u64, buffer: &mut [u8]) -> Self {
        let (sp, tops) = (context.registers.sp(), [main_stack_top.saturating_add(8), context.thread_pointer]);
        let top_above =
            |address: u64| tops.into_iter().find(|top| top.wrapping_sub(address) < LARGEST_STACK_BYTES as u64);
        let mut stack = StackCopy::default();
        let mut copy = |sp: u64, top: u64, buffer: &mut [u8]| {
            let copied = [sp.saturating_sub(RED_ZONE_BYTES), sp].into_iter().find_map(|start| {
                let length = read_memory(tid, start, &mut buffer[..LARGEST_STACK_BYTES.min((top - start) as usize)]);
                (length > 0).then_some((start, length))
            });
            copied.inspect(|&(start, length)| stack.add_bytes(start, &buffer[..length])).map_or(0, |(_, length)| length)
        };
        context.stack_top = top_above(sp).unwrap_or(0);
        let length = copy(sp, top_above(sp).unwrap_or(sp.saturating_add(GUESSED_STACK_BYTES)), buffer);
        if context.stack_top == 0 {
            // A signal's handler may run on a stack of its own, which then holds the interrupted stack pointer.
            let words = buffer[..length].as_chunks().0.iter().map(|&word| u64::from_ne_bytes(word));
            let lowest = words
                .filter(|&word| word > LARGEST_STACK_BYTES as u64)
                .filter_map(|word| Some((word, top_above(word)?)));
            // The main thread's local storage is not on its stack.
            let own = lowest.filter(|&(_, top)| (top == tops[0]) == (tid == pid.main_thread())).min();
            own.into_iter().for_each(|(sp, top)| _ = copy(sp, top, buffer));
        }
        Self { tid, stack, pages: FxHashMap::default() }
    }
}

impl Memory for Snapshot {
    fn read<T: Pod>(&mut self, mut address: u64, into: &mut T, length: usize) -> bool {
        if (&self.stack).read(address, into, length) {
            return true;
        }
        let Some(mut rest) = bytemuck::bytes_of_mut(into).get_mut(..length) else { return false };
        while !rest.is_empty() {
            let offset = address % PAGE_BYTES;
            let page = self.pages.entry(address - offset).or_insert_with(|| {
                let mut page = vec![0; PAGE_BYTES as usize];
                let length = read_memory(self.tid, address - offset, &mut page);
                page.truncate(length);
                page
            });
            let Some(bytes @ [_, ..]) = page.get(offset as usize..) else { return false };
            let (part, after) = rest.split_at_mut(bytes.len().min(rest.len()));
            part.copy_from_slice(&bytes[..part.len()]);
            (address, rest) = (address.wrapping_add(part.len() as u64), after);
        }
        true
    }
}
