//! A small file can describe many deep stacks by references to their parts. This bounds what they come to.

use anyhow::{Result, ensure};

use crate::limits::{DEEPEST_STACK, MOST_FRAMES};

#[derive(Default)]
pub struct FrameBudget(usize);

impl FrameBudget {
    pub fn spend(&mut self, depth: usize) -> Result<()> {
        ensure!(depth <= DEEPEST_STACK, "a stack is deeper than the limit of {DEEPEST_STACK} frames, or a circle");
        self.0 += depth;
        ensure!(
            self.0 <= MOST_FRAMES,
            "its stacks have over {MOST_FRAMES} frames in all, which is the limit; record for less long"
        );
        Ok(())
    }
}
