//! The places where generated code has no frame, in a runtime that otherwise keeps frame pointers.
//!
//! There the frame pointer is still the caller's, so the source's walk skips that caller. Such places are left out of
//! what the source is given, so their samples are unwound in user space.

use std::collections::BTreeSet;
use std::ops::Range;

use rustc_hash::FxHashSet;
use sampler_symbolize::unwind::{MachineCode, guesses};
use sampler_walker::{CodeAddress, NativeFrame};

use crate::access::ThreadMemory;
use crate::address_space::Mapping;

const BLOCK_BYTES: u64 = 16;
/// Each takes one of the kernel's slots for this process's mappings.
const MOST_BLOCKS: usize = 512;
const MOST_CLEARED: usize = 1 << 16;
/// How much code to analyse on each side. Code with no frame is short.
const WINDOW_BYTES: u64 = 2 << 10;

#[derive(Clone, Default)]
pub struct Frameless {
    blocks: BTreeSet<u64>,
    /// The addresses at which the frame pointer was found to be right.
    cleared: FxHashSet<CodeAddress>,
}

impl Frameless {
    pub(super) fn fork(&self) -> Self {
        Self { blocks: self.blocks.clone(), cleared: FxHashSet::default() }
    }

    /// Returns whether the place was not among them before.
    pub fn add(&mut self, ip: CodeAddress) -> bool {
        let block = ip.for_lookup() & !(BLOCK_BYTES - 1);
        if self.blocks.len() < MOST_BLOCKS { self.blocks.insert(block) } else { !self.blocks.contains(&block) }
    }

    /// What is left of `range` for the kernel to walk by frame pointers.
    pub(super) fn cut_from(&self, range: Range<u64>) -> impl Iterator<Item = Range<u64>> {
        let blocks = self.blocks.range(range.clone());
        let starts = [range.start].into_iter().chain(blocks.clone().map(|block| block + BLOCK_BYTES));
        starts.zip(blocks.copied().chain([range.end])).map(|(start, end)| start..end)
    }

    pub fn is_cleared(&self, ip: CodeAddress) -> bool {
        self.cleared.contains(&ip)
    }

    /// Whether the code of `frame` returns to an address that lies below `caller`'s on the stack.
    pub fn hides_a_caller(
        &mut self,
        [frame, caller]: &[NativeFrame; 2],
        mapping: &Mapping,
        memory: ThreadMemory<'_>,
    ) -> bool {
        let ip = frame.ip;
        let start = ip.get().saturating_sub(WINDOW_BYTES).max(mapping.start);
        let mut bytes = vec![0; ((ip.get() + WINDOW_BYTES).min(mapping.end) - start) as usize];
        let length = memory.fill(start, &mut bytes);
        let found = guesses(MachineCode { start, bytes: &bytes[..length] }, ip.get(), !ip.is_interrupted(), || None);
        let mut proven = found.iter().filter(|guess| guess.proven).map(|guess| guess.rule);
        let is_hidden =
            proven.any(|rule| rule.is_frameless() && frame.sp.wrapping_add_signed(rule.offset()) < caller.sp);
        if is_hidden {
            self.add(ip);
        } else {
            if self.cleared.len() >= MOST_CLEARED {
                self.cleared.clear();
            }
            self.cleared.insert(ip);
        }
        is_hidden
    }
}
