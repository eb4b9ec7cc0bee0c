//! What the probes on an allocator report, and how they choose among its calls.

use bytemuck::{Pod, Zeroable};

/// The most sampled blocks that are followed at once.
pub const MAX_BLOCKS: u32 = 1 << 18;
/// A probe can be preempted in mid-walk and keep its scratch space, so another may have to try this many.
pub const LANES_TRIED: u32 = 8;

/// The process's id in the outermost PID namespace, and the block's address.
pub type BlockKey = [u64; 2];

/// What a call gives its caller.
pub mod gives {
    pub const BLOCK: u64 = 0;
    /// As `posix_memalign` does.
    pub const BLOCK_THROUGH_POINTER: u64 = 1;
    pub const MAPPING: u64 = 2;
    /// An earlier mapping in another size, which may be one of a file.
    pub const RESIZED_MAPPING: u64 = 3;
}

/// What a call gave back: a sampled block, a range of addresses, or with all zeros nothing.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Release {
    pub block: u64,
    pub start: u64,
    pub length: u64,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Released {
    pub kind: u32,
    pub pid: u32,
    pub time_ns: u64,
    pub release: Release,
}

/// In an allocation's sample, it takes the place of the kernel frames. The sample's period is its weight in bytes.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Allocation {
    pub gives: u64,
    pub key: BlockKey,
    /// Names the block in its [`Release`], since by then another may have its address. 0 if it is not followed.
    pub block: u64,
    /// Not zero if the stack starts in the allocator's caller, at a return address.
    pub has_returned: u64,
    pub replaces: Release,
}

/// Cuts the bytes that a thread allocates into intervals, and picks one byte of each at random.
///
/// Every byte has the same chance, so there is no bias, and no pattern of sizes can keep step with it. Unlike with
/// gaps of random length, a steady line's total is off by at most one interval.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct ByteSampler {
    /// Both are offsets in the current interval.
    position: u32,
    picked: u32,
}

impl ByteSampler {
    #[inline(always)]
    pub fn new(interval: u32, random: u32) -> Self {
        Self { position: 0, picked: below(interval, random) }
    }

    /// The bytes that a block stands for, which for most is 0. A block of an interval or more stands for itself.
    #[inline(always)]
    pub fn weigh(&mut self, bytes: u64, interval: u32, random: impl FnOnce() -> u32) -> u64 {
        if bytes >= interval.into() {
            return bytes;
        }
        let end = self.position.wrapping_add(bytes as u32);
        let mut weight = if (self.position..end).contains(&self.picked) { interval } else { 0 };
        self.position = end;
        if end >= interval {
            *self = Self { position: end.wrapping_sub(interval), picked: below(interval, random()) };
            weight = weight.wrapping_add(if self.picked < self.position { interval } else { 0 });
        }
        weight.into()
    }
}

#[inline(always)]
fn below(limit: u32, random: u32) -> u32 {
    (u64::from(limit).wrapping_mul(random.into()) >> 32) as u32
}

#[cfg(test)]
mod tests {
    use sampler_walker::mix;

    use super::*;

    #[test]
    fn sizes_that_repeat_with_the_interval_get_their_own_bytes() {
        const INTERVAL: u32 = 4096;
        const ROUNDS: u64 = 200_000;
        let mut state = 1;
        let mut random = || {
            state = mix(state, 1);
            (state >> 32) as u32
        };
        let (sizes, mut sums) = ([96, 3000, 1000, 5000], [0; 4]);
        let mut sampler = ByteSampler::new(INTERVAL, random());
        for _ in 0..ROUNDS {
            for (&size, sum) in sizes.iter().zip(&mut sums) {
                *sum += sampler.weigh(size, INTERVAL, &mut random);
            }
        }
        for (size, sum) in sizes.into_iter().zip(sums) {
            assert!(sum.abs_diff(size * ROUNDS) < size * ROUNDS / 20, "{size}: {sum}");
        }
        assert_eq!(sums[3], 5000 * ROUNDS);
    }
}
