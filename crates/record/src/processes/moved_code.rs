//! A file's code that a process has copied to anonymous memory at the same addresses, as loaders
//! of huge pages do.
//!
//! Anonymous code where a file's code belongs is only a candidate. It counts as generated until a
//! frame lands in it and its bytes are found to equal the file's. The comparison waits for that
//! frame because a loader may announce the memory before it fills it.

use std::cell::LazyCell;
use std::ops::Range;

use rustc_hash::FxHashMap;
use sampler_symbolize::FileAddress;
use sampler_symbolize::binary::Elf;
use sampler_symbolize::unwind::CallFrameIndex;
use sampler_walker::CodeAddress;

use super::Modules;
use crate::access::ThreadMemory;
use crate::address_space::{Mapping, Space};

/// How much is compared at a time, so that a large program does not hold up the reader.
const WINDOW_BYTES: u64 = 256 << 10;
/// What a changed byte costs outside any known function. Compilers align functions to this.
const BLOCK_BYTES: u64 = 16;
/// A shorter run of equal bytes may be a coincidence.
const SHORTEST_PROOF_BYTES: u64 = 32;
const MOST_PIECES_PER_WINDOW: usize = 64;
const FIRST_RETRY_NS: u64 = 1_000_000;

#[derive(Clone, Default)]
pub struct MovedCode {
    /// The mappings that files would have where there is now anonymous code.
    candidates: Space,
    /// By the start of each compared range: when to compare it again, and the last delay.
    retries: FxHashMap<u64, (u64, u64)>,
}

impl MovedCode {
    pub fn candidates(&self) -> &Space {
        &self.candidates
    }

    pub(super) fn suspect(&mut self, candidate: Mapping) {
        self.candidates.insert(candidate);
    }

    /// For when the process announces `range` again, since its bytes may have changed.
    pub(super) fn compare_again(&mut self, range: Range<u64>) {
        self.retries.retain(|start, _| !range.contains(start));
    }

    pub(super) fn forget(&mut self, range: Range<u64>) {
        self.candidates.remove(range.start, range.end);
        self.compare_again(range);
    }

    pub fn prove_all(&mut self, space: &mut Space, modules: &Modules, memory: ThreadMemory<'_>) {
        for Mapping { start, end, .. } in self.candidates.mappings().to_vec() {
            for window in (start & !(WINDOW_BYTES - 1)..end).step_by(WINDOW_BYTES as usize) {
                self.prove(CodeAddress::interrupted(window.max(start)), space, modules, memory);
            }
        }
    }

    /// Gives the code around `ip` back to its file, as far as it equals the file's. Says whether
    /// it read from the process.
    pub fn prove(&mut self, ip: CodeAddress, space: &mut Space, modules: &Modules, memory: ThreadMemory<'_>) -> bool {
        let Some(candidate) = self.candidates.find(ip) else { return false };
        let Some(anonymous) = space.find(ip).filter(|mapping| mapping.is_generated) else { return false };
        let Some(elf) = modules[candidate.module].module.elf() else { return false };
        let Some((segment, bytes)) = elf.segment_around(candidate.file_address(ip.for_lookup())) else { return false };
        let (segment, window) = (segment.0.wrapping_add(candidate.bias), ip.for_lookup() & !(WINDOW_BYTES - 1));
        let start = window.max(segment).max(candidate.start).max(anonymous.start);
        let end = (window + WINDOW_BYTES).min(candidate.end).min(anonymous.end);
        let Some(original) = bytes.get((start - segment) as usize..).filter(|_| start < end) else { return false };

        // The copy may have been half made, so a failure is never final.
        let (due_ns, delay_ns) = self.retries.entry(start).or_insert((0, FIRST_RETRY_NS));
        if modules.access.now_ns() < *due_ns {
            return false;
        }
        (*due_ns, *delay_ns) = (modules.access.now_ns().saturating_add(*delay_ns), delay_ns.saturating_mul(2));

        let mut copy = vec![0; original.len().min((end - start) as usize)];
        let length = memory.fill(start, &mut copy);
        for piece in unchanged_pieces(elf, candidate.file_address(start), &original[..length], &copy[..length]) {
            space.insert(Mapping { start: start + piece.start, end: start + piece.end, ..*candidate });
        }
        true
    }
}

/// The ranges of offsets that are left without each function in which `copy` differs from `original`.
fn unchanged_pieces(elf: &Elf, start: FileAddress, original: &[u8], copy: &[u8]) -> Vec<Range<u64>> {
    let length = copy.len() as u64;
    let indexes = LazyCell::new(|| CallFrameIndex::all_of(elf));
    let (mut pieces, mut from) = (Vec::new(), 0);
    while from < length {
        let (original, copy) = (&original[from as usize..], &copy[from as usize..]);
        let difference = (original != copy).then(|| original.iter().zip(copy).position(|(left, right)| left != right));
        let Some(offset) = difference.flatten().map(|index| from + index as u64) else { break };
        let address = start.0.wrapping_add(offset);
        let block = address & !(BLOCK_BYTES - 1);
        let function = indexes.iter().find_map(|index| index.function_around(elf, FileAddress(address)));
        let changed = function.unwrap_or(block..block.saturating_add(BLOCK_BYTES));
        pieces.push(from..changed.start.saturating_sub(start.0).min(offset));
        from = changed.end.saturating_sub(start.0).max(offset + 1);
    }
    pieces.push(from..length);
    pieces.retain(|piece| piece.end.saturating_sub(piece.start) >= SHORTEST_PROOF_BYTES.min(length).max(1));
    pieces.sort_by_key(|piece| std::cmp::Reverse(piece.end - piece.start));
    pieces.truncate(MOST_PIECES_PER_WINDOW);
    pieces
}
