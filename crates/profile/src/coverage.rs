//! The parts of a run's duration that were sampled: between its pauses, or within its regions.
//!
//! The names of these fields are part of the recording's format.

use serde::{Deserialize, Serialize};

use super::graph::{share, sum};

/// Beyond this, neighbours are joined. Their sums stay exact.
const MOST_STRETCHES: usize = 1024;

/// In order of time.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Coverage(Vec<Stretch>);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stretch {
    /// Since the run's start.
    pub start_ns: u64,
    pub end_ns: u64,
    /// Less than its length where it is several that were joined.
    pub sampled_ns: u64,
    /// How often a region of the Python package was entered.
    pub entries: u64,
}

impl Stretch {
    pub fn whole(start_ns: u64, end_ns: u64, entries: u64) -> Self {
        Self { start_ns, end_ns, sampled_ns: end_ns.saturating_sub(start_ns), entries }
    }

    fn length_ns(&self) -> u64 {
        self.end_ns.saturating_sub(self.start_ns)
    }

    /// Its time and entries are taken to be spread evenly. An entry that is there in part counts.
    fn within(&self, start_ns: u64, end_ns: u64) -> Option<Self> {
        let part = Self::whole(self.start_ns.max(start_ns), self.end_ns.min(end_ns), 0);
        let (kept, whole) = (part.length_ns(), self.length_ns());
        let entries = self.entries - share(self.entries, whole - kept, whole);
        (kept > 0).then(|| Self { sampled_ns: share(self.sampled_ns, kept, whole), entries, ..part })
    }
}

impl FromIterator<Stretch> for Coverage {
    fn from_iter<T: IntoIterator<Item = Stretch>>(stretches: T) -> Self {
        let mut coverage = Self::default();
        stretches.into_iter().for_each(|stretch| coverage.push(stretch));
        coverage
    }
}

impl Coverage {
    pub fn stretches(&self) -> impl Iterator<Item = Stretch> {
        self.0.iter().copied()
    }

    pub fn sampled_ns(&self) -> u64 {
        sum(self.stretches().map(|stretch| stretch.sampled_ns))
    }

    pub fn entries(&self) -> u64 {
        sum(self.stretches().map(|stretch| stretch.entries))
    }

    pub fn push(&mut self, stretch: Stretch) {
        // Joining counts on their order, which those from a damaged file may lack.
        let start_ns = self.0.last().map_or(0, |last| last.end_ns).max(stretch.start_ns);
        let stretch = Stretch { start_ns, end_ns: stretch.end_ns.max(start_ns), ..stretch };
        self.0.push(stretch);
        if self.0.len() <= MOST_STRETCHES {
            return;
        }
        // This leaves at most half, and joins evenly over the run.
        let longest_ns = stretch.end_ns.saturating_sub(self.0[0].start_ns) / (MOST_STRETCHES as u64 / 4);
        self.0.dedup_by(|next, kept| {
            let is_joined = next.end_ns.saturating_sub(kept.start_ns) <= longest_ns;
            if is_joined {
                let (sampled_ns, entries) =
                    (sum([kept.sampled_ns, next.sampled_ns]), sum([kept.entries, next.entries]));
                *kept = Stretch { end_ns: next.end_ns, sampled_ns, entries, ..*kept };
            }
            is_joined
        });
    }

    /// What is left from `zero_ns` on, with times from there.
    pub fn since(&self, zero_ns: u64) -> Self {
        let parts = self.stretches().filter_map(|stretch| stretch.within(zero_ns, u64::MAX));
        parts.map(|part| Stretch { start_ns: part.start_ns - zero_ns, end_ns: part.end_ns - zero_ns, ..part }).collect()
    }

    /// Without the time that `other` does not cover.
    pub fn limited_to(&self, other: &Self) -> Self {
        let limited = |stretch: Stretch| {
            let parts = other.stretches().filter_map(|other| other.within(stretch.start_ns, stretch.end_ns));
            let covered_ns = sum(parts.map(|part| part.sampled_ns));
            Stretch { sampled_ns: share(stretch.sampled_ns, covered_ns, stretch.length_ns()), ..stretch }
        };
        self.stretches().map(limited).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn joining_keeps_the_sums_and_where_they_lie() {
        // Short calls in the first half, and long ones in the second.
        let call = |index: u64| Stretch::whole(index * 100, index * 100 + if index < 50_000 { 10 } else { 90 }, 1);
        let coverage: Coverage = (0..100_000).map(call).collect();
        assert!(coverage.0.len() <= MOST_STRETCHES);
        assert_eq!((coverage.sampled_ns(), coverage.entries()), (5_000_000, 100_000));
        let late = coverage.since(6_000_000);
        assert!(late.sampled_ns().abs_diff(3_600_000) < 100 && late.entries().abs_diff(40_000) <= 1, "{late:?}");
    }

    #[test]
    fn a_pause_within_a_region_costs_its_time_and_no_entry() {
        let unpaused = Coverage::from_iter([Stretch::whole(0, 30, 0), Stretch::whole(80, 200, 0)]);
        let region = Coverage::from_iter([Stretch::whole(10, 110, 1)]).limited_to(&unpaused);
        assert_eq!((region.sampled_ns(), region.entries()), (50, 1));
    }
}
