//! Builds a timeline in bounded memory, and keeps the sum of every aggregate exact.
//!
//! A full timeline is subsampled: successive samples of one aggregate are joined into one timed sample, up to a
//! weight that rises until they fit. That timed sample has the time of one of them, picked at random in
//! proportion to its weight. So a range of time has the exact weight of each aggregate that lies wholly
//! inside or outside it, and is off by about one timed sample at each edge for the others. The first
//! quarter of the room is never subsampled, so that a run's start can be left out exactly.

use rustc_hash::FxHashMap;
use sampler_walker::mix;

use super::{Event, Role, TimedSample, Timeline};

/// Or two for each aggregate that was subsampled, if that is more.
pub const MOST_TIMED_SAMPLES: usize = 1 << 18;

#[derive(Clone)]
pub struct TimelineBuilder {
    /// Each with its event, in the order of their arrival.
    timed_samples: Vec<(u8, TimedSample)>,
    subsampled_from_ns: Option<u64>,
    capacity: usize,
    /// By event, the most that a joined timed sample may weigh.
    weight_limits: FxHashMap<u8, u64>,
    /// By aggregate, the index of its latest timed sample in the subsampled part.
    latest: FxHashMap<u32, u32>,
    random: u64,
}

impl Default for TimelineBuilder {
    fn default() -> Self {
        Self::for_events(&[])
    }
}

impl TimelineBuilder {
    /// In wall mode each sample has a timed sample in two events, and there is room for both.
    pub fn for_events(events: &[Event]) -> Self {
        let capacity = MOST_TIMED_SAMPLES * if events.iter().any(|event| event.role == Role::Wall) { 2 } else { 1 };
        let (weight_limits, latest) = Default::default();
        Self { timed_samples: Vec::new(), subsampled_from_ns: None, capacity, weight_limits, latest, random: 0 }
    }

    pub fn timed_samples(&self) -> impl Iterator<Item = TimedSample> {
        self.timed_samples.iter().map(|(_, timed_sample)| *timed_sample)
    }

    /// `None` until it overflows. Every sample from before this time has a timed sample of its own.
    pub fn subsampled_from_ns(&self) -> Option<u64> {
        self.subsampled_from_ns
    }

    /// For timed samples that were subsampled before they came here.
    pub fn note_subsampled_from(&mut self, time_ns: Option<u64>) {
        self.subsampled_from_ns = self.subsampled_from_ns.into_iter().chain(time_ns).min();
    }

    pub fn add(&mut self, event: u8, timed_sample: TimedSample) {
        if self.timed_samples.len() >= self.room() {
            self.thin();
        }
        self.push_or_join(event, timed_sample);
    }

    /// Takes the timed samples of another timeline for whose aggregate `new_aggregate` gives one.
    pub fn append(&mut self, other: Self, new_aggregate: impl Fn(u32) -> Option<u32>) {
        self.note_subsampled_from(other.subsampled_from_ns);
        for (event, timed_sample) in other.timed_samples {
            new_aggregate(timed_sample.aggregate)
                .into_iter()
                .for_each(|aggregate| self.add(event, TimedSample { aggregate, ..timed_sample }));
        }
    }

    /// With times from `zero_ns` on.
    pub fn finish(self, zero_ns: u64) -> Timeline {
        let since_zero = |timed_sample: TimedSample| TimedSample {
            time_ns: timed_sample.time_ns.saturating_sub(zero_ns),
            ..timed_sample
        };
        let mut timed_samples: Vec<_> = self.timed_samples().map(since_zero).collect();
        timed_samples.sort_by_key(|timed_sample| timed_sample.time_ns);
        let whole_until_ns = self.subsampled_from_ns.map_or(0, |time_ns| time_ns.saturating_sub(zero_ns));
        Timeline { timed_samples, overflowed: self.subsampled_from_ns.is_some(), whole_until_ns }
    }

    fn room(&self) -> usize {
        self.capacity.max(2 * self.latest.len())
    }

    fn is_subsampled(&self, timed_sample: &TimedSample) -> bool {
        self.subsampled_from_ns.is_some_and(|time_ns| timed_sample.time_ns >= time_ns)
    }

    fn thin(&mut self) {
        let mut times: Vec<_> = self.timed_samples().map(|timed_sample| timed_sample.time_ns).collect();
        self.note_subsampled_from(Some(*times.select_nth_unstable(self.capacity / 4).1));
        self.join_again();
        // The whole part and one timed sample for each aggregate take at most three quarters of the room.
        while self.timed_samples.len() > self.room() / 8 * 7
            && let Some((event, usual_weight)) = self.most_repeated_event()
        {
            let limit = self.weight_limits.entry(event).or_default();
            *limit = usual_weight.max(*limit).max(1).saturating_mul(2);
            self.join_again();
        }
    }

    /// The event with the most timed samples that a higher limit would join, and their median weight.
    fn most_repeated_event(&self) -> Option<(u8, u64)> {
        let mut weights = FxHashMap::<u8, Vec<u64>>::default();
        for ((event, timed_sample), index) in self.timed_samples.iter().zip(0..) {
            if self.is_subsampled(timed_sample) && self.latest.get(&timed_sample.aggregate) != Some(&index) {
                weights.entry(*event).or_default().push(timed_sample.weight);
            }
        }
        let (event, mut weights) = weights.into_iter().max_by_key(|(_, weights)| weights.len())?;
        let middle = weights.len() / 2;
        Some((event, *weights.select_nth_unstable(middle).1))
    }

    fn join_again(&mut self) {
        self.latest.clear();
        let emptied = Vec::with_capacity(self.timed_samples.len());
        for (event, timed_sample) in std::mem::replace(&mut self.timed_samples, emptied) {
            self.push_or_join(event, timed_sample);
        }
    }

    fn push_or_join(&mut self, event: u8, timed_sample: TimedSample) {
        if self.is_subsampled(&timed_sample) {
            let limit = self.weight_limits.get(&event).copied().unwrap_or(0);
            let next = self.timed_samples.len() as u32;
            let latest = self.latest.entry(timed_sample.aggregate).or_insert(next);
            if let Some((_, earlier)) = self.timed_samples.get_mut(*latest as usize)
                && earlier.weight.saturating_add(timed_sample.weight) <= limit
            {
                earlier.weight = earlier.weight.saturating_add(timed_sample.weight);
                self.random = mix(self.random, timed_sample.time_ns | 1);
                if (u128::from(self.random) * u128::from(earlier.weight)) >> 64 < u128::from(timed_sample.weight) {
                    earlier.time_ns = timed_sample.time_ns;
                }
                return;
            }
            *latest = next;
        }
        self.timed_samples.push((event, timed_sample));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn built(count: u64, sample: impl Fn(u64) -> (u8, u32, u64)) -> Timeline {
        let mut builder = TimelineBuilder::default();
        for time_ns in 0..count {
            let (event, aggregate, weight) = sample(time_ns);
            builder.add(event, TimedSample { time_ns, aggregate, weight });
        }
        builder.finish(0)
    }

    fn weight(timeline: &Timeline, aggregate: u32, range: std::ops::Range<u64>) -> u64 {
        let part = timeline
            .timed_samples
            .iter()
            .filter(|timed_sample| timed_sample.aggregate == aggregate && range.contains(&timed_sample.time_ns));
        part.map(|timed_sample| timed_sample.weight).sum()
    }

    #[test]
    fn thinning_keeps_the_start_the_heavy_samples_and_each_tallys_sum() {
        // Beside two steady aggregates, 20 rare ones have 13 samples each.
        let timeline = built(1_000_000, |time| match time % 50_000 {
            0 => (1, 2, 1 << 20),
            1..=13 => (0, 3 + (time / 50_000) as u32, 10),
            _ => ((time % 2) as u8, (time % 2) as u32, 10),
        });
        let Timeline { timed_samples, whole_until_ns, .. } = &timeline;
        assert!(*whole_until_ns > 60_000 && timed_samples.len() <= MOST_TIMED_SAMPLES);
        assert_eq!(
            timed_samples.partition_point(|timed_sample| timed_sample.time_ns < *whole_until_ns) as u64,
            *whole_until_ns
        );
        assert_eq!(timed_samples.iter().filter(|timed_sample| timed_sample.weight == 1 << 20).count(), 20);
        for rare in 0..20 {
            assert_eq!(weight(&timeline, 3 + rare as u32, rare * 50_000..rare * 50_000 + 14), 130);
        }
        assert_eq!(weight(&timeline, 0, 0..1_000_000), 20 * (25_000 - 7) * 10);
        assert!(weight(&timeline, 0, 500_000..750_000).abs_diff(5 * (25_000 - 7) * 10) < 500);
    }

    #[test]
    fn aggregates_that_cannot_be_joined_leave_room_for_a_frequent_one() {
        let timeline = built(900_000, |time| (0, if time % 3 == 0 { time as u32 + 1 } else { 0 }, 1));
        assert!(timeline.timed_samples.len() <= 600_000);
        assert_eq!(timeline.timed_samples.iter().filter(|timed_sample| timed_sample.aggregate != 0).count(), 300_000);
        assert!(weight(&timeline, 0, 600_000..630_000).abs_diff(20_000) < 50);
    }
}
