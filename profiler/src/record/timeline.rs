//! When each sample was taken, in bounded memory.
//!
//! A full timeline is thinned, so that it still covers the whole run: a sample lighter than its
//! event's threshold is kept with a chance in proportion to its weight, and then has that
//! threshold as its weight. Sums over any stretch of time stay right on average.

use rustc_hash::FxHashMap;
use sampler_ebpf::mix;

use super::stacks::TallyId;

const MOST_MOMENTS: usize = 1 << 18;

#[derive(Clone, Copy)]
pub struct RawMoment {
    pub time_ns: u64,
    pub weight: u64,
    pub tally: TallyId,
    event: u8,
}

#[derive(Clone, Default)]
pub struct RawTimeline {
    pub moments: Vec<RawMoment>,
    /// By event. Empty until it overflows.
    thresholds: FxHashMap<u8, u64>,
    random: u64,
}

impl RawTimeline {
    pub fn has_overflowed(&self) -> bool {
        !self.thresholds.is_empty()
    }

    pub fn add(&mut self, event: u8, time_ns: u64, weight: u64, tally: TallyId) {
        if self.moments.len() >= MOST_MOMENTS {
            self.thin();
        }
        let mut moment = RawMoment { time_ns, weight, tally, event };
        if survives(&mut moment, &self.thresholds, &mut self.random) {
            self.moments.push(moment);
        }
    }

    fn thin(&mut self) {
        while self.moments.len() > MOST_MOMENTS / 8 * 7 {
            let mut weights = FxHashMap::<u8, Vec<u64>>::default();
            self.moments
                .iter()
                .step_by(61)
                .for_each(|moment| weights.entry(moment.event).or_default().push(moment.weight));
            let Some((event, mut weights)) = weights.into_iter().max_by_key(|(_, weights)| weights.len()) else {
                return;
            };
            weights.sort_unstable();
            let threshold = self.thresholds.entry(event).or_default();
            *threshold = weights[weights.len() / 2].max(*threshold).max(1).saturating_mul(2);
            self.moments.retain_mut(|moment| survives(moment, &self.thresholds, &mut self.random));
        }
    }
}

fn survives(moment: &mut RawMoment, thresholds: &FxHashMap<u8, u64>, random: &mut u64) -> bool {
    let Some(&threshold) = thresholds.get(&moment.event).filter(|&&threshold| moment.weight < threshold) else {
        return true;
    };
    *random = mix(*random, moment.time_ns | 1);
    let draw = ((u128::from(*random) * u128::from(threshold)) >> 64) as u64;
    draw < std::mem::replace(&mut moment.weight, threshold)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_thinned_timeline_keeps_its_sums_and_its_heavy_samples() {
        let mut timeline = RawTimeline::default();
        for time in 0..2_000_000 {
            timeline.add((time % 2) as u8, time, if time % 100_000 == 1 { 1 << 20 } else { 10 }, TallyId::default());
        }
        assert!(timeline.has_overflowed() && timeline.moments.len() <= MOST_MOMENTS);
        assert_eq!(timeline.moments.iter().filter(|moment| moment.weight == 1 << 20).count(), 20);
        for start in [0, 1_500_000] {
            let part = timeline.moments.iter().filter(|moment| (start..start + 500_000).contains(&moment.time_ns));
            let sum: u64 = part.filter(|moment| moment.event == 0).map(|moment| moment.weight).sum();
            assert!(sum.abs_diff(2_500_000) < 75_000, "{sum}");
        }
    }
}
