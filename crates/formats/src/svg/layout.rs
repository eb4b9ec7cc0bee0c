//! Merges stacks into the blocks of a flame graph. It knows nothing of profiles, colours or SVG.
//!
//! The tree is never built whole. A block owns a range of the paths, and is split by sorting that
//! range on the next name. Blocks are split widest first, and only while they are wide enough to
//! see, so the work and the picture stay small however many stacks there are.

use std::collections::BinaryHeap;
use std::ops::Range;

/// A block narrower than one part in this many of the whole is left out.
const FINEST_PARTS: u64 = 4000;
const MOST_BLOCKS: usize = 20_000;
const MOST_ROWS: usize = 2_000;

#[derive(Clone, Copy)]
pub struct Path<'a> {
    /// Root first.
    pub display_names: &'a [u32],
    pub width: u64,
}

pub struct Block {
    /// `None` for the one at the bottom, which stands for everything.
    pub display_name: Option<u32>,
    /// The number of names that lead to it.
    pub depth: usize,
    pub start: u64,
    pub width: u64,
    /// The paths that go through it. Those that end in it come first.
    pub paths: Range<usize>,
}

pub struct Layout {
    /// From left to right, each before those that stand on it.
    pub blocks: Vec<Block>,
    /// Whether some were left out as too narrow, and as too deep.
    pub lacks_narrow: bool,
    pub lacks_deep: bool,
}

/// Reorders `paths`, to which the blocks then refer. Neighbours are in the order of their names' ranks.
pub fn lay_out(paths: &mut [Path<'_>], ranks: &[u32]) -> Layout {
    let width_of = |paths: &[Path<'_>]| paths.iter().fold(0u64, |sum, path| sum.saturating_add(path.width));
    let whole = width_of(paths);
    let narrowest = whole.div_ceil(FINEST_PARTS).max(1);
    let mut layout = Layout { blocks: Vec::new(), lacks_narrow: false, lacks_deep: false };
    let mut waiting = BinaryHeap::from([(whole, 0, 0, None, 0, paths.len())]);
    let (mut children, mut order, mut unsorted) = (Vec::new(), Vec::new(), Vec::new());
    while let Some((width, start, depth, display_name, first, end)) = waiting.pop() {
        if layout.blocks.len() == MOST_BLOCKS {
            layout.lacks_narrow = true;
            break;
        }
        layout.blocks.push(Block { display_name, depth, start, width, paths: first..end });
        let next_name = |path: &Path<'_>| path.display_names.get(depth).copied();
        let within = &mut paths[first..end];
        // Each path's names lie elsewhere in memory, so they are read once, into keys that hold the
        // next name's rank above the path's place. The stacks of a sorted file are mostly in this order already.
        let next_rank =
            |path: &Path<'_>| next_name(path).map_or(0, |display_name| u64::from(ranks[display_name as usize]) + 1);
        order.clear();
        order.extend(within.iter().zip(0u64..).map(|(path, place)| next_rank(path) << 32 | place));
        if !order.is_sorted() {
            order.sort_unstable_by_key(|key| key >> 32);
            within.clone_into(&mut unsorted);
            within.iter_mut().zip(&order).for_each(|(path, &key)| *path = unsorted[key as u32 as usize]);
        }
        let mut passed = 0;
        for keys in order.chunk_by(|left, right| left >> 32 == right >> 32) {
            let group = &within[passed..][..keys.len()];
            children.extend(
                next_name(&group[0]).map(|display_name| (display_name, width_of(group), first + passed, group.len())),
            );
            passed += group.len();
        }
        let mut next_start: u64 = start;
        for (display_name, width, first, count) in children.drain(..) {
            if width < narrowest {
                layout.lacks_narrow |= width > 0;
            } else if depth == MOST_ROWS {
                layout.lacks_deep = true;
            } else {
                waiting.push((width, next_start, depth + 1, Some(display_name), first, first + count));
            }
            next_start = next_start.saturating_add(width);
        }
    }
    layout.blocks.sort_unstable_by_key(|block| (block.start, block.depth));
    layout
}
