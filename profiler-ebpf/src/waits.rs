//! Measures time off the CPU, without bias and at a bounded cost.
//!
//! A stack can only be walked as its thread leaves the CPU, before the wait's length is known.
//! While waits are few, each one is walked. Beyond a budget, a wait is walked with a chance of one
//! in `stride` and then counts `stride` times. The stride depends only on the past, so the sum is
//! right on average. A place that waits seldom keeps a stride of 1 beside one that waits often.
//!
//! One unexpectedly long wait would make that sum very noisy. So long waits count once each, walked
//! or not: the host has time to walk those threads while they are still blocked.

use bytemuck::{Pod, Zeroable};

pub const MAX_THREADS: u32 = 1 << 16;

const WINDOW_NS: u64 = 1 << 24;
/// Walks for each window and CPU: about 2,000 a second.
const BUDGET: u64 = 32;
const LEAST_SPACING_NS: u64 = 1 << 18;
const LONGEST_GAP_NS: u64 = 1 << 30;
/// A wait is unexpected if it is this many times the gap between the last two at its place.
const SURPRISE: u64 = 8;
const PLACE_BITS: u32 = 12;

/// A thread's current or last wait. It is sent to the host when it ends, if it counts.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Wait {
    pub kind: u32,
    pub pid: u32,
    pub tid: u32,
    pub is_walked: u32,
    /// 0 while the thread runs.
    pub start_ns: u64,
    pub end_ns: u64,
    /// What the walk itself took. A walked wait is that much longer than those that it stands for.
    pub walk_ns: u64,
    pub stride: u64,
    pub long_after_ns: u64,
    /// The start of the last wait that the host was asked to walk.
    pub reported_ns: u64,
    pub thread_name: [u8; 16],
}

impl Wait {
    /// The time that this wait stands for.
    #[inline(always)]
    pub fn weight_ns(&self) -> u64 {
        let length = self.end_ns.saturating_sub(self.start_ns).saturating_sub(self.walk_ns);
        if length > self.long_after_ns {
            length
        } else {
            length.wrapping_mul(self.stride).wrapping_mul(self.is_walked.into())
        }
    }

    /// The part of that which lies after `time_ns`. Each part is right on average by itself, so a
    /// wait can be counted up to some time before its whole length is known.
    pub fn weight_after_ns(&self, time_ns: u64) -> u64 {
        let length = self.end_ns.saturating_sub(self.start_ns).saturating_sub(self.walk_ns);
        self.weight_ns().checked_div(length).unwrap_or(0) * length.min(self.end_ns.saturating_sub(time_ns))
    }
}

/// One CPU's recent waits.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Thinning {
    window_start_ns: u64,
    walks: u64,
    /// The time to leave between the walks of one place. 0 while waits are few.
    spacing_ns: u64,
    last_wait_ns: [u64; 1 << PLACE_BITS],
}

impl Thinning {
    /// Decides on `wait`, which starts at the place with this hash. The host can find a wait in
    /// `host_needs_ns`.
    #[inline(always)]
    pub fn choose(&mut self, wait: &mut Wait, place: u64, random: u32, host_needs_ns: u64) {
        let now = wait.start_ns;
        let windows = now.wrapping_sub(self.window_start_ns) / WINDOW_NS;
        if windows > 0 {
            let halvings = (windows - u64::from(self.walks > BUDGET / 4)).min(63);
            self.spacing_ns = (self.spacing_ns >> halvings) & !(LEAST_SPACING_NS - 1);
            (self.window_start_ns, self.walks) = (now, 0);
        }
        let last = core::mem::replace(&mut self.last_wait_ns[(place >> (64 - PLACE_BITS)) as usize], now);
        let gap = now.wrapping_sub(last).clamp(1, LONGEST_GAP_NS);
        wait.stride = self.spacing_ns.checked_div(gap).unwrap_or(0).max(1);
        wait.long_after_ns = host_needs_ns.max(SURPRISE * gap);
        wait.is_walked = u64::from(random).is_multiple_of(wait.stride).into();
        self.walks = self.walks.wrapping_add(wait.is_walked.into());
        if self.walks >= BUDGET {
            self.spacing_ns = self.spacing_ns.wrapping_mul(2).max(LEAST_SPACING_NS);
            (self.window_start_ns, self.walks) = (now, 0);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::mix;

    const HOST_NEEDS_NS: u64 = 6_000_000;

    /// Runs 20 s of a cycle of places and lengths. Gives each step's estimate as a share of the
    /// truth, and the walks a second.
    fn simulate(cycle: &[(u64, u64, u64)]) -> (Vec<f64>, u64) {
        let (mut thinning, mut now, mut random, mut walks) = (Thinning::zeroed(), 1 << 40, 1, 0);
        let mut sums = vec![(0, 0); cycle.len()];
        while now < (1 << 40) + 20_000_000_000 {
            for (sum, &(place, length, times)) in sums.iter_mut().zip(cycle) {
                for _ in 0..times {
                    random = mix(random, now);
                    let mut wait = Wait { start_ns: now, end_ns: now + length, ..Wait::zeroed() };
                    thinning.choose(&mut wait, mix(7, place), (random >> 32) as u32, HOST_NEEDS_NS);
                    *sum = (sum.0 + wait.weight_ns(), sum.1 + length);
                    (now, walks) = (wait.end_ns + 2000, walks + u64::from(wait.is_walked));
                }
            }
        }
        (sums.iter().map(|&(estimate, truth)| estimate as f64 / truth as f64).collect(), walks / 20)
    }

    #[test]
    fn the_parts_of_a_wait_add_up() {
        for (stride, long_after_ns, whole) in [(1, 5000, 890), (7, 5000, 7 * 890), (7, 0, 890)] {
            let wait = Wait {
                start_ns: 100,
                end_ns: 1000,
                walk_ns: 10,
                is_walked: 1,
                stride,
                long_after_ns,
                ..Wait::zeroed()
            };
            for cut in [0, 105, 400, 1000] {
                assert_eq!(Wait { end_ns: cut, ..wait }.weight_after_ns(0) + wait.weight_after_ns(cut), whole);
            }
        }
    }

    #[test]
    fn few_waits_are_exact() {
        assert_eq!(simulate(&[(1, 5000, 3), (2, 4_000_000, 1)]).0, [1.0, 1.0]);
    }

    #[test]
    fn many_waits_cost_little_and_keep_their_shares() {
        let (shares, walks) = simulate(&[(1, 2000, 300), (1, 20_000, 30), (2, 300_000, 1)]);
        assert!(shares.iter().all(|share| (share - 1.0).abs() < 0.05), "{shares:?}");
        assert!((400..=2200).contains(&walks), "{walks}");
    }

    #[test]
    fn a_rare_place_and_a_long_wait_at_a_busy_one_are_exact() {
        let (shares, _) = simulate(&[(1, 2000, 10_000), (1, 20_000_000, 1), (2, 1_000_000, 1)]);
        assert_eq!(shares[1..], [1.0, 1.0]);
    }
}
