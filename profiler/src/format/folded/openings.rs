//! Finds an earlier line that opens as a new one does, so that their common frames need no lookup.
//!
//! Stacks share most of their frames with some other stack. In a sorted file that is the line
//! above; otherwise it is found by a hash of the line's first blocks. A hash only suggests a line:
//! what is shared is always settled by comparing the text.

use std::collections::hash_map::Entry;
use std::hash::BuildHasher;

use rustc_hash::{FxBuildHasher, FxHashMap};

const BLOCK_BYTES: usize = 128;

#[derive(Clone, Copy, Default)]
struct Earlier<'a> {
    text: &'a [u8],
    stack: usize,
}

/// The frames with which a line starts, as an earlier stack does.
#[derive(Debug, PartialEq)]
pub struct Shared {
    pub stack: usize,
    pub frames: usize,
    /// The length of their text, with the `;` after each.
    pub bytes: usize,
}

#[derive(Default)]
pub struct Openings<'a> {
    last: Earlier<'a>,
    kept: Vec<Earlier<'a>>,
    /// By the hash of some leading blocks, the first of `kept` that has them.
    first_with: FxHashMap<u64, usize>,
    /// Of the current line: the hash of its first block, of its first two, and so on.
    hashes: Vec<u64>,
    /// How many of `hashes` are also those of `last`.
    hashes_of_last: usize,
}

impl<'a> Openings<'a> {
    pub fn find(&mut self, text: &str) -> Option<Shared> {
        let text = text.as_bytes();
        let mut best = (shared_bytes(text, self.last.text), self.last.stack);
        let known = self.hashes_of_last.min(best.0 / BLOCK_BYTES);
        self.hashes.truncate(known);
        self.hashes_of_last = known;
        for block in &text.as_chunks::<BLOCK_BYTES>().0[known..] {
            self.hashes.push(FxBuildHasher.hash_one((self.hashes.last(), block)));
        }
        if let Some(&index) = self.hashes[known..].iter().rev().find_map(|hash| self.first_with.get(hash)) {
            let Earlier { text: earlier, stack } = self.kept[index];
            best = best.max((shared_bytes(text, earlier), stack));
        }
        let bytes = memchr::memrchr(b';', &text[..best.0])? + 1;
        Some(Shared { stack: best.1, frames: memchr::memchr_iter(b';', &text[..bytes]).count(), bytes })
    }

    /// Notes that the text last given to [`Self::find`] is `stack`, with a frame before each `;`.
    pub fn remember(&mut self, text: &'a str, stack: usize) {
        self.last = Earlier { text: text.as_bytes(), stack };
        let index = self.kept.len();
        for &hash in self.hashes[self.hashes_of_last..].iter().rev() {
            let Entry::Vacant(entry) = self.first_with.entry(hash) else { break };
            entry.insert(index);
            self.kept.resize(index + 1, self.last);
        }
        self.hashes_of_last = self.hashes.len();
    }
}

/// At most as many bytes as both start with.
fn shared_bytes(left: &[u8], right: &[u8]) -> usize {
    const STEP: usize = 16;
    let (left, right) = (left.as_chunks::<STEP>().0, right.as_chunks::<STEP>().0);
    STEP * left.iter().zip(right).take_while(|(left, right)| left == right).count()
}

#[cfg(test)]
mod tests {
    use super::super::lines::Lines;
    use super::*;

    #[test]
    fn a_line_far_above_is_found() {
        let texts = ["a", "b", "c"].map(|letter| format!("{};", letter.repeat(31)).repeat(10));
        let mut openings = Openings::default();
        for (stack, text) in texts.iter().enumerate() {
            assert_eq!(openings.find(text), None);
            openings.remember(text, stack);
        }
        let branch = format!("{}leaf", &texts[1][..7 * 32]);
        assert_eq!(openings.find(&branch), Some(Shared { stack: 1, frames: 7, bytes: 7 * 32 }));
    }

    #[test]
    fn shared_frames_are_those_that_splitting_gives() {
        let long = "long".repeat(40);
        let names = ["f", "fg", " padded ", "größe", "", " ", &long, &long[1..], "Class.method (module.py)"];
        let mut draws = (0u64..).map(|draw| FxBuildHasher.hash_one(draw.to_string()) as usize >> 8);
        let mut below = |limit: usize| draws.next().unwrap() % limit;
        let mut stacks = vec![vec!["main"]];
        for _ in 0..3000 {
            let mut stack = stacks[below(stacks.len())].clone();
            stack.truncate(stack.len().saturating_sub(below(3)).max(1));
            stack.extend((0..=below(3)).map(|_| names[below(names.len())]));
            stacks.push(stack);
        }
        for is_sorted in [false, true] {
            if is_sorted {
                stacks.sort();
            }
            let text: String = stacks.iter().map(|stack| stack.join(";") + " 1\n").collect();
            let lines = Lines::parse(&text, &mut Vec::new()).unwrap();
            let mut expected = indexmap::IndexMap::<Vec<&str>, u128>::new();
            for stack in &stacks {
                let frames = stack.iter().map(|frame| frame.trim()).filter(|frame| !frame.is_empty());
                *expected.entry(frames.collect()).or_default() += 1_000_000_000;
            }
            let spell = |frames: &[u32]| frames.iter().map(|&frame| &*lines.frames[frame as usize]).collect::<Vec<_>>();
            assert!(lines.stacks.iter().map(|(frames, &count)| (spell(frames), count)).eq(expected));
        }
    }
}
