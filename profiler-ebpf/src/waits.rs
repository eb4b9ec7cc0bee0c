//! Measures time off the CPU, without bias and at a bounded cost.
//!
//! While waits are few, each is walked as its thread leaves the CPU. Beyond a budget, the choice is put
//! off until the thread comes back, when the wait's length is known and its stack is still the same.
//! A long wait is then walked and counts once. A short one is walked with a chance of one in `stride`,
//! which is greater the longer it was, and counts `stride` times. So their sum is right on average.

use bytemuck::{Pod, Zeroable};

pub const MAX_THREADS: u32 = 1 << 16;
/// A wait of this length, about 8 ms, is long.
pub const LONG_NS: u64 = 1 << 23;

/// How many walks one CPU may make.
struct Limit {
    window_ns: u64,
    walks: u64,
    least_spacing_ns: u64,
}

/// About 2,000 a second.
const FOR_SHORT_WAITS: Limit = Limit { window_ns: 1 << 24, walks: 32, least_spacing_ns: 1 << 18 };
/// About 30,000 a second. It takes hundreds of threads on a CPU, all waking without rest, to reach it.
const FOR_LONG_WAITS: Limit = Limit { window_ns: 1 << 30, walks: 1 << 15, least_spacing_ns: 2 * LONG_NS };

/// A thread's current or last wait. It is sent to the recorder when it ends, if it counts.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Wait {
    pub kind: u32,
    pub pid: u32,
    pub tid: u32,
    pub is_walked: u32,
    /// 0 once the kernel is done with it.
    pub start_ns: u64,
    /// 0 while it goes on.
    pub end_ns: u64,
    /// How many waits it stands for.
    pub stride: u64,
    /// A hash of the place in user code at which the thread waits.
    pub position: u64,
    /// The start of the last wait that the recorder was asked to walk.
    pub reported_ns: u64,
    /// Where the kernel adds up the time for which the thread's cgroup is throttled, or 0 if it does not wait for a CPU.
    pub throttled_time_address: u64,
    /// That sum as of the start. Once the wait has ended, what has been added since.
    pub throttled_ns: u64,
    pub thread_name: [u8; 16],
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Budget {
    window_start_ns: u64,
    walks: u64,
    /// There is to be one walk for this much waiting. 0 while waits are few.
    spacing_ns: u64,
}

impl Budget {
    /// Halves the spacing for each quiet window.
    #[inline(always)]
    fn recover(&mut self, limit: &Limit, now: u64) {
        let windows = now.wrapping_sub(self.window_start_ns).checked_div(limit.window_ns).unwrap_or(0);
        if windows > 0 {
            let halvings = (windows - u64::from(self.walks > limit.walks / 4)).min(63);
            self.spacing_ns = (self.spacing_ns >> halvings) & !(limit.least_spacing_ns - 1);
            (self.window_start_ns, self.walks) = (now, 0);
        }
    }

    /// Counts a walk, and doubles the spacing if that was the window's last.
    #[inline(always)]
    fn spend(&mut self, limit: &Limit, now: u64) {
        self.walks = self.walks.wrapping_add(1);
        if self.walks >= limit.walks {
            self.spacing_ns = self.spacing_ns.wrapping_mul(2).max(limit.least_spacing_ns);
            (self.window_start_ns, self.walks) = (now, 0);
        }
    }

    #[inline(always)]
    fn chooses(&mut self, limit: &Limit, wait: &mut Wait, random: u32) -> bool {
        self.recover(limit, wait.end_ns);
        wait.stride = self.spacing_ns.checked_div(wait.end_ns.wrapping_sub(wait.start_ns)).unwrap_or(0).max(1);
        let is_chosen = u64::from(random).is_multiple_of(wait.stride);
        if is_chosen {
            self.spend(limit, wait.end_ns);
        }
        is_chosen
    }
}

/// Decides which of one CPU's waits are walked.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct WaitSampler {
    short: Budget,
    long: Budget,
}

impl WaitSampler {
    /// Whether a wait that starts now is walked at once.
    #[inline(always)]
    pub fn walks_at_start(&mut self, now: u64) -> bool {
        self.short.recover(&FOR_SHORT_WAITS, now);
        let is_calm = self.short.spacing_ns == 0;
        if is_calm {
            self.short.spend(&FOR_SHORT_WAITS, now);
        }
        is_calm
    }

    /// Whether a wait that has ended without a walk gets one now. Sets its stride.
    #[inline(always)]
    pub fn walks_at_end(&mut self, wait: &mut Wait, random: u32) -> bool {
        if wait.end_ns.wrapping_sub(wait.start_ns) < LONG_NS {
            self.short.chooses(&FOR_SHORT_WAITS, wait, random)
        } else {
            self.long.chooses(&FOR_LONG_WAITS, wait, random)
        }
    }
}

#[cfg(test)]
mod tests {
    use sampler_walker::mix;

    use super::*;

    /// Runs 20 s of a cycle of lengths and repeats, with a wait ending every `gap_ns`. Gives each step's
    /// estimate as a share of the truth, and the walks a second.
    fn simulate(gap_ns: u64, cycle: &[(u64, u64)]) -> (Vec<f64>, u64) {
        let (mut thinning, mut now, mut random, mut walks) = (WaitSampler::zeroed(), 1 << 40, 1, 0);
        let mut sums = vec![(0, 0); cycle.len()];
        while now < (1 << 40) + 20_000_000_000 {
            for (sum, &(length, times)) in sums.iter_mut().zip(cycle) {
                for _ in 0..times {
                    (random, now) = (mix(random, now), now + gap_ns);
                    let mut wait = Wait { start_ns: now - length, end_ns: now, stride: 1, ..Wait::zeroed() };
                    if thinning.walks_at_start(now) || thinning.walks_at_end(&mut wait, (random >> 32) as u32) {
                        (sum.0, walks) = (sum.0 + length * wait.stride, walks + 1);
                    }
                    sum.1 += length;
                }
            }
        }
        (sums.iter().map(|&(estimate, truth)| estimate as f64 / truth as f64).collect(), walks / 20)
    }

    #[test]
    fn few_waits_are_exact() {
        assert_eq!(simulate(1_000_000, &[(5000, 3), (4_000_000, 1)]).0, [1.0, 1.0]);
    }

    #[test]
    fn many_waits_cost_little_and_keep_their_shares() {
        let (shares, walks) = simulate(8000, &[(2000, 300), (20_000, 30), (300_000, 1)]);
        assert!(shares.iter().all(|share| (share - 1.0).abs() < 0.05), "{shares:?}");
        assert!((400..=2200).contains(&walks), "{walks}");
    }

    #[test]
    fn long_waits_among_many_short_ones_are_exact() {
        let (shares, _) = simulate(5000, &[(5_000_000, 100), (10_000_000, 1), (1_000_000_000, 10)]);
        assert_eq!(shares[1..], [1.0, 1.0]);
    }

    #[test]
    fn an_endless_flood_of_long_waits_has_a_bounded_cost_too() {
        let (shares, walks) = simulate(5000, &[(20_000_000, 1000), (5_000_000_000, 1)]);
        assert!((shares[0] - 1.0).abs() < 0.01 && shares[1] == 1.0, "{shares:?}");
        assert!(walks < 35_000, "{walks}");
    }
}
