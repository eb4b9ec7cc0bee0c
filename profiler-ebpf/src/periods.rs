//! Turns an event's overflows into weighted samples, while the recorder varies the event's period.
//! `ebpf/jitter.rs` in `sampler-sources` explains why.

use bytemuck::{Pod, Zeroable};

/// The [`PeriodState::weight_scale`] that changes nothing.
pub const UNIT_SCALE: u64 = 1 << 12;

/// The state of one event on one CPU. It fills a cache line, since each CPU writes to its own.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct PeriodState {
    /// The event's period on this CPU, or 0 to take the one that the kernel reports. A clock goes on
    /// reporting the period that it was opened with.
    overflow_period: u64,
    /// Where this is longer, only some overflows are samples.
    sample_period: u64,
    /// What the targets have used of the next sample's period.
    progress: u64,
    pub weight_scale: u64,
    /// In any process, since the recorder wrote this.
    pub overflows: u64,
    /// Of the targets, since then.
    pub samples: u64,
    padding: [u64; 2],
}

impl PeriodState {
    /// The first overflow is a sample, and after it the overflow that is nearest to each further `sample_period`.
    pub fn new(overflow_period: u64, sample_period: u64) -> Self {
        let progress = sample_period - overflow_period.div_ceil(2);
        Self { overflow_period, sample_period, progress, weight_scale: UNIT_SCALE, ..Self::zeroed() }
    }

    /// Each overflow is a sample, with the period that the kernel reports.
    pub fn as_reported() -> Self {
        Self::new(0, 0)
    }

    /// Counts an overflow in a target, and gives its weight if it is a sample.
    #[inline(always)]
    pub fn weigh(&mut self, reported_period: u64) -> Option<u64> {
        self.progress = self.progress.wrapping_add(self.overflow_period);
        self.progress = self.progress.checked_sub(self.sample_period)?;
        self.samples = self.samples.wrapping_add(1);
        let period = if self.sample_period == 0 { reported_period } else { self.sample_period };
        Some(period.wrapping_mul(self.weight_scale).wrapping_add(UNIT_SCALE / 2) / UNIT_SCALE)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn with_a_random_first_period_a_run_of_any_length_gets_its_share() {
        const PERIOD: u64 = 1000;
        for length in [200, 500, 990, 1500, 2300, 10_400] {
            let weight_with = |first_period| {
                let mut state = PeriodState::new(first_period, PERIOD);
                (0..length / first_period).filter_map(|_| state.weigh(0)).sum::<u64>()
            };
            let mean = (1..=PERIOD).map(weight_with).sum::<u64>() / PERIOD;
            assert!(mean.abs_diff(length) <= length / 25, "{mean} for {length}");
        }
    }

    #[test]
    fn with_equal_periods_each_overflow_is_a_sample() {
        for period in [1, 2, 97] {
            let mut state = PeriodState::new(period, period);
            assert_eq!([0; 3].map(|_| state.weigh(5)), [Some(period); 3]);
        }
        assert_eq!(PeriodState::as_reported().weigh(5), Some(5));
    }
}
